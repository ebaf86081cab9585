use warpline::Element;

#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Padded(u8, u32);

#[derive(Clone, Copy, Element)]
struct NoLayout(u32);

#[derive(Clone, Copy, Element)]
#[repr(C)]
struct MaybePadded<A, B>(A, B);

#[derive(Clone, Copy, Element)]
#[repr(u8)]
enum Choice {
    Only,
}

fn main() {}
