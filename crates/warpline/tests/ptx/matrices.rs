//! Tensor cores give a scalar loop's products. The numbers are small integers, so no sum is rounded.
//! Each layout here is written out from the manual.

use std::ops::Range;

use warpline::{Device, Grid, Result};

use crate::common::{self, Random};
use crate::{cpu, everywhere, module, run, with_cuda};

type Matrix = Vec<Vec<i32>>;

fn matrix(random: &mut Random, [rows, columns]: [usize; 2], values: Range<i32>) -> Matrix {
    (0..rows)
        .map(|_| (0..columns).map(|_| values.start + random.below(values.len()) as i32).collect())
        .collect()
}

fn product(a: &Matrix, b: &Matrix, c: &Matrix) -> Matrix {
    let sum =
        |row: usize, column: usize| (0..b.len()).map(|k| a[row][k] * b[k][column]).sum::<i32>();
    (0..a.len())
        .map(|row| (0..b[0].len()).map(|column| c[row][column] + sum(row, column)).collect())
        .collect()
}

fn bits(ty: &str) -> usize {
    if ty.starts_with('e') {
        8
    } else {
        ty.trim_start_matches(char::is_alphabetic).parse().unwrap()
    }
}

fn range(ty: &str) -> Range<i32> {
    match ty {
        "b1" => 0..2,
        "u8" | "u4" => 0..16,
        _ => -4..5,
    }
}

/// A small integer in a type.
fn encode(ty: &str, value: i32) -> u64 {
    let (exponent_bits, width) = match ty {
        "f64" => (11, 64),
        "f32" | "tf32" | "bf16" => (8, bits(ty)),
        "f16" | "e5m2" => (5, bits(ty)),
        "e4m3" => (4, 8),
        _ => return value as u64 & ((1 << bits(ty)) - 1),
    };
    let (size, fraction_bits) = (u64::from(value.unsigned_abs()), width - 1 - exponent_bits);
    let Some(top) = size.checked_ilog2() else { return 0 };
    let exponent = u64::from(top) + (1 << (exponent_bits - 1)) - 1;
    u64::from(value < 0) << (width - 1)
        | exponent << fraction_bits
        | (size - (1 << top)) << fraction_bits >> top
}

/// The registers of each of `threads`, given the place of a thread's `index`th element.
fn spread(
    ty: &str,
    from: &Matrix,
    threads: usize,
    count: usize,
    place: impl Fn(usize, usize) -> [usize; 2],
) -> Vec<Vec<u64>> {
    let each = (32 / bits(ty)).max(1);
    let element = |thread, index| {
        let [row, column] = place(thread, index);
        from[row][column]
    };
    let register = |thread, first: usize| {
        (0..each)
            .fold(0, |all, it| all | encode(ty, element(thread, first + it)) << (it * bits(ty)))
    };
    (0..threads)
        .map(|thread| (0..count).step_by(each).map(|first| register(thread, first)).collect())
        .collect()
}

fn of_a(ty: &str, a: &Matrix) -> Vec<Vec<u64>> {
    let (run, halves, threads) = ((32 / bits(ty)).max(1), a.len().min(16) / 8, a.len().max(16) * 2);
    spread(ty, a, threads, a.len() * a[0].len() / threads, |thread, i| {
        let row = thread / 32 * 16 + thread % 32 / 4 + i / run % halves * 8;
        [row, thread % 4 * run + i % run + i / run / halves * 4 * run]
    })
}

fn of_b(ty: &str, b: &Matrix) -> Vec<Vec<u64>> {
    let run = (32 / bits(ty)).max(1);
    spread(ty, b, 32, b.len() / 4, |lane, i| {
        [lane % 4 * run + i % run + i / run * 4 * run, lane / 4]
    })
}

fn of_sum(ty: &str, c: &Matrix) -> Vec<Vec<u64>> {
    let threads = c.len().max(16) * 2;
    spread(ty, c, threads, c.len() * c[0].len() / threads, |thread, i| {
        [thread / 32 * 16 + thread % 32 / 4 + i / 2 % 2 * 8, thread % 4 * 2 + i % 2 + i / 4 * 8]
    })
}

/// Runs an instruction in which `$0`, `$1` and so on stand for vectors of registers, and gives the
/// last of them afterwards. `shared` is in shared memory from address `%r300` on.
fn apply(
    device: &Device,
    instruction: &str,
    vectors: &[Vec<Vec<u64>>],
    shared: &[u8],
) -> Result<Vec<Vec<u64>>> {
    let (prefix, width) = if instruction.contains("f64") { ("l", 64) } else { ("r", 32) };
    let (threads, count) = (vectors[0].len(), vectors.iter().map(|it| it[0].len()).sum::<usize>());
    let names: Vec<_> = (10..10 + count).map(|number| format!("%{prefix}{number}")).collect();
    let (mut instruction, mut first) = (instruction.to_owned(), 0);
    for (index, vector) in vectors.iter().enumerate() {
        instruction = instruction.replace(
            &format!("${index}"),
            &format!("{{{}}}", names[first..][..vector[0].len()].join(", ")),
        );
        first += vector[0].len();
    }
    let each = |format: &dyn Fn(&str, usize) -> String| {
        names.iter().enumerate().map(|(index, name)| format(name, 8 * index)).collect::<String>()
    };
    let body = format!(
        ".shared .align 1024 .b8 s[32768]; mov.u32 %r300, s; shl.b32 %r3, %r0, 3;
         C: setp.ge.u32 %p1, %r3, {}; @%p1 bra D; cvt.u64.u32 %l1, %r3; add.u64 %l1, %l1, %x; add.u32 %r4, %r3, %r300;
         ld.global.u64 %l1, [%l1 + {}]; st.shared.u64 [%r4], %l1; add.u32 %r3, %r3, {}; bra C;
         D: fence.proxy.async; bar.sync 0; mad.lo.u64 %x, %i, {}, %x; mad.lo.u64 %y, %i, {3}, %y;\n{}\n{instruction}\n{}",
        shared.len(),
        8 * count * threads,
        8 * threads,
        8 * count,
        each(&|name, offset| format!("ld.global.b{width} {name}, [%x + {offset}];")),
        each(&|name, offset| format!("st.global.b{width} [%y + {offset}], {name};")),
    );
    let mut x: Vec<u64> = (0..threads)
        .flat_map(|thread| vectors.iter().flat_map(move |it| it[thread].clone()))
        .collect();
    x.extend(shared.as_chunks().0.iter().map(|bytes| u64::from_le_bytes(*bytes)));
    let y: Vec<u64> = run(
        &device.compile(module("", &body))?.kernel("k")?,
        Grid::blocks(1, threads),
        &x,
        count * threads,
    )?;
    Ok(y.chunks(count)
        .map(|all| all[count - vectors[vectors.len() - 1][0].len()..].to_vec())
        .collect())
}

/// The rows and the depths of each pair of factors.
const MMA: [(&str, &str, &[[usize; 2]]); 11] = [
    ("f16.f16", "f16", &[[16, 8], [16, 16]]),
    ("f16.f16", "f32", &[[16, 8], [16, 16]]),
    ("bf16.bf16", "f32", &[[16, 8], [16, 16]]),
    ("tf32.tf32", "f32", &[[16, 4], [16, 8]]),
    ("e4m3.e5m2", "f32", &[[16, 32]]),
    ("f64.f64", "f64", &[[8, 4], [16, 4], [16, 8], [16, 16]]),
    ("s8.u8", "s32", &[[8, 16], [16, 16], [16, 32]]),
    ("u8.s8", "s32", &[[16, 32]]),
    ("s4.u4", "s32", &[[8, 32], [16, 32], [16, 64]]),
    ("u4.s4", "s32", &[[16, 64]]),
    ("b1.b1", "s32", &[[8, 128], [16, 128], [16, 256]]),
];

#[test]
fn every_shape_of_mma_multiplies() {
    everywhere(|device| {
        let random = &mut Random(1);
        for (factors, sum, [m, k]) in MMA
            .iter()
            .flat_map(|(factors, sum, shapes)| shapes.iter().map(move |it| (factors, sum, *it)))
        {
            let (left, right) = factors.split_once('.').unwrap();
            let (a, b, c) = (
                matrix(random, [m, k], range(left)),
                matrix(random, [k, 8], range(right)),
                matrix(random, [m, 8], -9..10),
            );
            let name = format!(
                "mma.sync.aligned.m{m}n8k{k}.row.col.{sum}.{factors}.{sum}{}",
                if left == "b1" { ".and.popc" } else { "" }
            );
            let found = apply(
                device,
                &format!("{name} $2, $0, $1, $2;"),
                &[of_a(left, &a), of_b(right, &b), of_sum(sum, &c)],
                &[],
            )?;
            assert_eq!(found, of_sum(sum, &product(&a, &b, &c)), "{name}");
        }
        Ok(())
    });
}

#[test]
fn the_oldest_mma_makes_four_products() {
    everywhere(|device| {
        let random = &mut Random(2);
        // The four lie side by side: A's and the sums' below each other, and B's next to each other.
        let (a, b, c) = (
            matrix(random, [32, 4], -4..5),
            matrix(random, [4, 32], -4..5),
            matrix(random, [32, 32], -9..10),
        );
        let first = |lane: usize| lane % 16 / 4 * 8;
        let line = |lane: usize, within: usize| first(lane) + lane / 16 * 4 + within;
        for (orders, sum) in [("row.col", "f32"), ("col.row", "f16")] {
            let is_usual = orders == "row.col";
            let left = spread("f16", &a, 32, 4, |lane, i| {
                if is_usual { [line(lane, lane % 4), i] } else { [line(lane, i), lane % 4] }
            });
            let right = spread("f16", &b, 32, 4, |lane, i| {
                if is_usual { [i, line(lane, lane % 4)] } else { [lane % 4, line(lane, i)] }
            });
            let sums = |c: &Matrix| {
                spread(sum, c, 32, 8, |lane, i| match sum {
                    "f16" => [line(lane, lane % 4), first(lane) + i],
                    _ => [
                        line(lane, (lane & 1) + (i & 2)),
                        first(lane) + (i & 4) + (lane & 2) + (i & 1),
                    ],
                })
            };
            let instruction =
                format!("mma.sync.aligned.m8n8k4.{orders}.{sum}.f16.f16.{sum} $2, $0, $1, $2;");
            assert_eq!(
                apply(device, &instruction, &[left, right, sums(&c)], &[])?,
                sums(&product(&a, &b, &c)),
                "{orders}"
            );
        }
        Ok(())
    });
}

#[test]
fn a_sparse_mma_puts_each_element_where_its_metadata_says() {
    everywhere(|device| {
        let random = &mut Random(3);
        for (ty, sum, k, selector) in [
            ("f16", "f32", 16, 2),
            ("bf16", "f32", 32, 1),
            ("s8", "s32", 32, 1),
            ("s8", "s32", 64, 0),
        ] {
            let (stored, b, c) = (
                matrix(random, [16, k / 2], 1..5),
                matrix(random, [k, 8], -4..5),
                matrix(random, [16, 8], 0..9),
            );
            let (mut a, mut metadata) = (vec![vec![0; k]; 16], vec![vec![0u64]; 32]);
            for (row, chunk) in (0..16).flat_map(|row| (0..k / 4).map(move |chunk| (row, chunk))) {
                let [low, high] = [[0, 1], [0, 2], [0, 3], [1, 2], [1, 3], [2, 3]][random.below(6)];
                (a[row][4 * chunk + low], a[row][4 * chunk + high]) =
                    (stored[row][2 * chunk], stored[row][2 * chunk + 1]);
                let (member, bit) = match ty {
                    "s8" => (row / 8 + chunk / 8 * 2, chunk % 8 * 4),
                    _ => (chunk / 4, chunk % 4 * 4 + row / 8 * 16),
                };
                metadata[row % 8 * 4 + selector * k / 16 + member][0] |=
                    ((low | high << 2) as u64) << bit;
            }
            let name = format!(
                "mma.sp::ordered_metadata.sync.aligned.m16n8k{k}.row.col.{sum}.{ty}.{ty}.{sum}"
            );
            let vectors = [metadata, of_a(ty, &stored), of_b(ty, &b), of_sum(sum, &c)];
            let found =
                apply(device, &format!("{name} $3, $1, $2, $3, %r10, {selector};"), &vectors, &[])?;
            assert_eq!(found, of_sum(sum, &product(&a, &b, &c)), "{name}");
        }
        Ok(())
    });
}

/// Lays a matrix whose rows run along k into shared memory, and gives its descriptor.
fn in_shared(
    ty: &str,
    lines: &Matrix,
    is_along_k: bool,
    width: usize,
    shared: &mut Vec<u8>,
) -> u64 {
    let (start, size, lines_count) = (shared.len(), bits(ty) / 8, lines.len());
    let (leading, stride) = match (is_along_k, width) {
        (_, 16) => (128, 256),
        (true, _) => (16, 8 * width),
        (false, _) => (16 * width, 8 * width),
    };
    shared.resize(start + 8192, 0);
    for (line, k) in (0..lines_count).flat_map(|line| (0..lines[0].len()).map(move |k| (line, k))) {
        let offset = match (is_along_k, width) {
            (true, 16) => {
                line / 8 * stride + line % 8 * 16 + k * size / 16 * leading + k * size % 16
            }
            (true, _) => line / 8 * stride + line % 8 * width + k * size,
            (false, 16) => {
                line * size / 16 * stride + line * size % 16 + k % 8 * 16 + k / 8 * leading
            }
            (false, _) => {
                line * size / width * leading + line * size % width + k % 8 * width + k / 8 * stride
            }
        };
        let offset = offset ^ (offset >> 3 & (width - 16));
        shared[start + offset..][..size]
            .copy_from_slice(&encode(ty, lines[line][k]).to_le_bytes()[..size]);
    }
    let mode = [16, 128, 64, 32].iter().position(|&it| it == width).unwrap();
    (start >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | mode << 62) as u64
}

#[test]
fn wgmma_reads_every_layout_of_shared_memory() {
    everywhere(|device| {
        let random = &mut Random(4);
        let types = [
            ("f16", "f32", true),
            ("bf16", "f32", false),
            ("f16", "f16", false),
            ("tf32", "f32", true),
            ("e4m3", "f32", true),
            ("s8", "s32", true),
        ];
        for (index, ((ty, sum, is_along_k), width)) in
            types.into_iter().flat_map(|it| [16, 32, 64, 128].map(|width| (it, width))).enumerate()
        {
            let (n, k, has_a_in_shared) = ([8, 24, 64][index % 3], 256 / bits(ty), index % 5 < 3);
            let (a, columns, c) = (
                matrix(random, [64, k], -4..5),
                matrix(random, [n, k], -4..5),
                matrix(random, [64, n], -9..10),
            );
            let (b, mut shared): (Matrix, _) =
                ((0..k).map(|k| columns.iter().map(|it| it[k]).collect()).collect(), Vec::new());
            let [left, right] =
                [&a, &columns].map(|lines| in_shared(ty, lines, is_along_k, width, &mut shared));
            let orders = format!(", {}", u8::from(!is_along_k)).repeat(if bits(ty) == 16 {
                1 + usize::from(has_a_in_shared)
            } else {
                0
            });
            let name = format!("wgmma.mma_async.sync.aligned.m64n{n}k{k}.{sum}.{ty}.{ty}");
            let instruction = format!(
                "shr.u32 %r3, %r300, 4; cvt.u64.u32 %l1, %r3; add.u64 %l2, %l1, {right}; add.u64 %l1, %l1, {left};
                 wgmma.fence.sync.aligned; {name} $1, {}, %l2, 1{}{orders};
                 wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;",
                if has_a_in_shared { "%l1" } else { "$0" },
                if ty == "s8" { "" } else { ", -1, -1" },
            );
            let found = apply(device, &instruction, &[of_a(ty, &a), of_sum(sum, &c)], &shared)?;
            assert_eq!(
                found,
                of_sum(sum, &product(&a, &b, &c)),
                "{name}, in rows of {width} bytes"
            );
        }
        Ok(())
    });
}

#[test]
fn matrices_are_loaded_stored_and_transposed() {
    everywhere(|device| {
        // Four matrices below each other. Lane i has the address of row 31 - i.
        let all: Matrix =
            (0..32).map(|row| (0..8).map(|column| 100 * row + column).collect()).collect();
        let shared: Vec<u8> =
            all.iter().rev().flatten().flat_map(|&it| (it as u16).to_le_bytes()).collect();
        let plain =
            spread("u16", &all, 32, 8, |lane, i| [i / 2 * 8 + lane / 4, lane % 4 * 2 + i % 2]);
        let turned =
            spread("u16", &all, 32, 8, |lane, i| [i / 2 * 8 + lane % 4 * 2 + i % 2, lane / 4]);
        let (row, zeros) =
            ("xor.b32 %r3, %r0, 31; mad.lo.u32 %r3, %r3, 16, %r300;", vec![vec![0; 4]; 32]);
        let load = "ldmatrix.sync.aligned.m8n8.x4.shared.b16 $1, [%r3];";
        let each: String = (0..4)
            .map(|it| {
                format!("movmatrix.sync.aligned.m8n8.trans.b16 %r{}, %r{};", 14 + it, 10 + it)
            })
            .collect();
        for (instruction, expected) in [
            (load.to_owned(), &plain),
            (load.replace("x4", "x4.trans"), &turned),
            (
                format!(
                    "stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%r3], $0; bar.sync 0; {load}"
                ),
                &turned,
            ),
            (each, &turned),
        ] {
            assert_eq!(
                &apply(
                    device,
                    &format!("{row} {instruction}"),
                    &[plain.clone(), zeros.clone()],
                    &shared
                )?,
                expected,
                "{instruction}"
            );
        }
        Ok(())
    });
}

/// By the published model of Hopper, a term below 2^-25 of the greatest is lost, and the sum is cut off.
#[test]
fn small_terms_are_lost_as_on_hopper() {
    everywhere(|device| {
        let ones = of_b("bf16", &vec![vec![1; 8]; 16]);
        for (exponent, expected) in [(23, 16), (25, 4), (26, 0)] {
            let (terms, one) = (
                vec![vec![((127 - exponent) << 7) * 0x1_0001; 4]; 32],
                vec![vec![0x3f80_0000; 4]; 32],
            );
            let instruction = "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 $2, $0, $1, $2;";
            assert_eq!(
                apply(device, instruction, &[terms, ones.clone(), one], &[])?[0][0],
                0x3f80_0000 + expected
            );
        }
        Ok(())
    });
}

#[test]
fn every_shape_of_wmma_multiplies() {
    with_cuda(include_str!("kernels/wmma.cu"), |kernel| {
        let random = &mut Random(5);
        let usual = ["half", "mixed", "bfloat", "bytes"]
            .map(|name| [[16, 16, 16], [8, 32, 16], [32, 8, 16]].map(|it| (name, it)));
        for (name, [m, n, k]) in
            usual.concat().into_iter().chain([("tf32", [16, 16, 8]), ("doubles", [8, 8, 4])])
        {
            let [a, b, c] = [[m, k], [k, n], [m, n]].map(|size| matrix(random, size, -4..5));
            let x = [a.concat(), b.concat(), c.concat()].concat();
            let found: Vec<i32> =
                run(&kernel(&format!("{name}_{m}_{n}_{k}")), Grid::blocks(1, 32), &x, m * n)?;
            assert_eq!(found, product(&a, &b, &c).concat(), "{name} {m} {n} {k}");
        }
        Ok(())
    });
}

/// The products are 2048 and two ones, and C is 1. An `f16` cannot hold 2049 or 2051, so the result
/// shows the order: the first two of four products, then the other two, then C.
#[test]
fn an_mma_of_8_bit_reals_adds_in_hoppers_order() {
    everywhere(|device| {
        let of_first_lane = |word, count: usize| {
            let mut lanes = vec![vec![0; count]; 32];
            lanes[0][0] = word;
            lanes
        };
        let instruction = "mma.sync.aligned.m16n8k32.row.col.f16.e5m2.e5m2.f16 $2, $0, $1, $2;";
        for (a, expected) in [(0x3c3c_0068, 0x6802), (0x003c_3c68, 0x6800)] {
            let operands =
                [of_first_lane(a, 4), of_first_lane(0x3c3c_3c3c, 2), of_first_lane(0x3c00, 2)];
            assert_eq!(apply(device, instruction, &operands, &[])?[0][0], expected);
        }
        Ok(())
    });
}

/// Registers whose numbers have any sign and fraction, and sizes that are not far apart.
fn random_registers(random: &mut Random, ty: &str, like: Vec<Vec<u64>>) -> Vec<Vec<u64>> {
    let (any, set) = match ty {
        "f64" => (0x80ff_ffff_ffff_ffff, 0x3f00_0000_0000_0000),
        "f32" | "tf32" => (0x87ff_ffff, 0x3800_0000),
        "bf16" => (0x87ff_87ff, 0x3800_3800),
        "f16" | "e5m2" | "e4m3" => (0xbfbf_bfbf, 0),
        _ => (0xffff_ffff, 0),
    };
    like.iter().map(|it| it.iter().map(|_| random.next() & any | set).collect()).collect()
}

#[test]
fn sums_are_rounded_as_a_gpus_are() {
    let is_hopper = |it: &Device| common::is_cuda(it) && it.summary().version.major() == 9;
    common::on_devices("a Hopper GPU", is_hopper, |device| {
        let (random, mut wrong) = (&mut Random(6), Vec::new());
        for (factors, sum, shapes) in MMA {
            let (left, right) = factors.split_once('.').unwrap();
            for &[m, k] in shapes {
                let zeros = |rows, columns| vec![vec![0; columns]; rows];
                let operands = [
                    random_registers(random, left, of_a(left, &zeros(m, k))),
                    random_registers(random, right, of_b(right, &zeros(k, 8))),
                    random_registers(random, sum, of_sum(sum, &zeros(m, 8))),
                ];
                let instruction = format!(
                    "mma.sync.aligned.m{m}n8k{k}.row.col.{sum}.{factors}.{sum}{} $2, $0, $1, $2;",
                    if left == "b1" { ".and.popc" } else { "" }
                );
                let [found, expected] =
                    [&cpu(), device].map(|it| apply(it, &instruction, &operands, &[]));
                let (found, expected) = (found?, expected?);
                if found != expected {
                    println!("{instruction} {operands:x?} {found:x?} {expected:x?}");
                    wrong.push(instruction);
                }
            }
        }
        assert!(wrong.is_empty(), "{wrong:#?}");
        Ok(())
    });
}
