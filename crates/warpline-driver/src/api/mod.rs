//! The functions of CUDA's driver and runtime. Where both have one with the same parameters, it is
//! written once.
//!
//! A program promises what the headers ask of it, and so every pointer that it passes is taken to be null
//! or valid. [`In`] and [`Out`] stand for that promise.

mod arrays;
mod contexts;
mod copies;
mod copies_3d;
mod devices;
mod entry;
mod errors;
mod fills;
mod graph_nodes;
mod graphs;
mod kernels;
mod launches;
mod lookup;
mod managed;
mod memory;
mod modules;
mod pointers;
mod pools;
mod properties;
mod registration;
mod reserved;
mod streams;
mod textures;

use self::entry::{Entry, calls};
use self::pointers::{Handle, In, Out, Text};

static TABLES: [&[&[Entry]]; 23] = [
    arrays::CALLS,
    contexts::CALLS,
    copies::CALLS,
    copies_3d::CALLS,
    devices::CALLS,
    errors::CALLS,
    errors::OTHERS,
    fills::CALLS,
    graph_nodes::CALLS,
    graphs::CALLS,
    kernels::CALLS,
    launches::CALLS,
    lookup::CALLS,
    managed::CALLS,
    memory::CALLS,
    modules::CALLS,
    pools::CALLS,
    properties::CALLS,
    registration::OTHERS,
    reserved::CALLS,
    streams::CALLS,
    textures::CALLS,
    arrays::OTHERS,
];

fn entries() -> impl Iterator<Item = &'static Entry> {
    TABLES.iter().copied().flatten().copied().flatten()
}
