//! What the engine reads, and what it says of text that it cannot.

use warpline::ErrorKind::{self, Compile, Unsupported};
use warpline::{Grid, Source};

use crate::common::refused;
use crate::{cpu, everywhere, module, run};

#[test]
fn a_bad_instruction_is_named_with_its_line() {
    let cases: [(&str, ErrorKind, &[&str]); 14] = [
        (
            "tcgen05.fence::before_thread_sync;",
            Unsupported,
            &["`tcgen05.fence::before_thread_sync`"],
        ),
        ("add.rn.fast.f32 %r1, %r1, %r1;", Unsupported, &["`add.rn.fast.f32`", "`.fast`"]),
        ("add.s8 %r1, %r1, %r1;", Unsupported, &["`add.s8`", ".s32"]),
        ("mul.s32 %r1, %r1, %r1;", Unsupported, &["`mul.s32`", ".lo or .hi"]),
        ("add.s32 %r1, %r1;", Compile, &["`add.s32`", "3 operands, not 2"]),
        ("add.s64 %l1, %r1, 1;", Compile, &["`%r1` holds 32 bits", "needs 64 bits"]),
        ("@%r1 ret;", Compile, &["`%r1`", "a predicate"]),
        ("mov.u32 %r400, 1;", Compile, &["`%r400` is not declared"]),
        ("mov.u32 %tid.x, 1;", Compile, &["`%tid` cannot be written"]),
        ("bra nowhere;", Compile, &["no label `nowhere`"]),
        ("add.s32 %r1, %r1, 1 / 0;", Compile, &["`/` has no value"]),
        ("add.s32 %r1 %r1, 1;", Compile, &["expected `;`", "found `%r1`"]),
        ("mov.u32 %r1, 0x1ffffffffffffffff;", Compile, &["expected a number"]),
        (".local .b8 big[1 << 20];", Compile, &["512 KiB of local memory"]),
    ];
    for (body, kind, parts) in cases {
        let module = cpu().compile(module("", body)).unwrap();
        refused(module.kernel("k"), kind, &[&["k: kernel.ptx:5: "], parts].concat());
    }
}

#[test]
fn a_bad_declaration_is_named_with_its_line() {
    for (before, cause) in [
        (".global .u32 a[2] = {1, 2, 3};", "more values"),
        (".global .u32 a; .const .u32 a;", "`a` is defined twice"),
        (".global .u64 a = missing;", "`missing` has no address"),
        (".global .b8 a[1 << 30][1 << 30];", "more than"),
        (".global .align 3 .b8 a;", "power of two"),
        (".func f() { {", "never closed"),
        ("/* unclosed", "never ends"),
        ("#include <x>", "found `#`"),
    ] {
        refused(cpu().compile(module(before, "")), Compile, &["kernel.ptx:4: ", cause]);
    }
    refused(cpu().compile(Source::ptx("\n\nhello")), Compile, &["kernel.ptx:3: ", "`.version`"]);
    refused(cpu().compile(Source::ptx(".version 8.0\n.address_size 32")), Compile, &[":2: ", "64"]);
}

#[test]
fn only_the_kernels_that_reach_a_bad_instruction_fail() {
    let others = ".func bad() { wrong %r1; } .entry direct() { call bad; } .entry other() { 1; }";
    let body = "st.global.u32 [%y], 7;";
    let module = cpu().compile(module(others, body)).unwrap();
    refused(module.kernel("direct"), Unsupported, &["direct: kernel.ptx:4: `wrong`"]);
    refused(module.kernel("other"), Compile, &["other: kernel.ptx:4: ", "found `1`"]);
    assert_eq!(
        run::<u32, u32>(&module.kernel("k").unwrap(), Grid::blocks(1, 1), &[0], 1).unwrap(),
        [7]
    );
}

#[test]
fn nesting_past_the_limit_is_refused_and_long_text_is_not() {
    let deep = |open: &str, middle: &str, close: &str| {
        [&open.repeat(100_000), middle, &close.repeat(100_000)].concat()
    };
    let operand = |text: String| format!("mov.u32 %r1, {text};");
    let bodies = [
        deep("{", "", "}"),
        operand(deep("(", "1", ")")),
        operand(deep("-", "1", "")),
        operand(deep("{", "1", "}")),
    ];
    for body in bodies.into_iter().chain([operand(deep("1 ? 1 : ", "1", ""))]) {
        refused(
            cpu().compile(module("", &body)).unwrap().kernel("k"),
            Compile,
            &["more than 64 deep"],
        );
    }
    // Many blocks, many loops inside each other, and a long sum.
    let count = 20_000;
    let skips = (0..count).map(|it| format!("@%p1 bra S{it}; add.u32 %r3, %r3, 1; S{it}:"));
    let heads = (0..count).map(|it| format!("L{it}:"));
    let ends = (0..count).rev().map(|it| format!("@%p1 bra L{it};"));
    let body: String = skips.chain(heads).chain(ends).collect();
    let body = format!(
        "mov.pred %p1, 0; mov.u32 %r3, {}0; {body} st.global.u32 [%y], %r3;",
        "1+".repeat(count)
    );
    let kernel = cpu().compile(module("", &body)).unwrap().kernel("k").unwrap();
    assert_eq!(run::<u32, u32>(&kernel, Grid::blocks(1, 32), &[0], 1).unwrap(), [2 * count as u32]);
}

#[test]
fn constants_initial_values_scopes_and_vectors_mean_what_they_do_on_a_gpu() {
    let before = ".const .u32 table[2][3] = {{1, 2, 3}, {4}}; .global .u32 open[] = {7, 8, 9}; \
                  .const .u32 short[2][3] = {{1}, {4, 5}}; \
                  .global .u64 links[2] = {generic(table) + 8, generic(open) + 8}; \
                  .func (.reg .u32 sum) add(.reg .u32 a, .reg .v2 .u32 b) \
                  { add.u32 sum, a, b.x; add.u32 sum, sum, b.y; ret; }";
    let cases: [(&str, u32); 14] = [
        ("mov.u32 %r3, 2 + 3 * 4 - (1 << 2) % 3;", 13),
        ("mov.u32 %r3, -7 / 2 + (-1 < 0U ? 100 : 010) + 0b11 + WARP_SZ;", 40),
        ("mov.f32 %r3, 1.5e+1 / 4.0;", 3.75f32.to_bits()),
        ("mov.b32 %r3, 0f3F800000;", 1f32.to_bits()),
        ("ld.const.u32 %r3, [table + 16];", 0),
        ("ld.const.u32 %r3, [short + 4];", 4),
        ("ld.global.u64 %l1, [links]; ld.u32 %r3, [%l1];", 3),
        ("ld.global.u64 %l1, [links + 8]; ld.u32 %r3, [%l1 + -4];", 8),
        ("{ .global .u32 own = 11; ld.global.u32 %r3, [own]; }", 11),
        ("mov.u32 %r3, 1; { .reg .b32 %r3; mov.u32 %r3, 2; }", 1),
        ("{ bra A; mov.u32 %r3, 9; A: } { mov.u32 %r3, 3; bra A; mov.u32 %r3, 9; A: }", 3),
        (
            "{ .reg .v2 .u32 v; mov.v2.u32 v, {20, 3}; mov.u32 %r4, 100; call (%r3), add, (%r4, v); }",
            123,
        ),
        ("mov.b32 %r4, 0x00020001; mov.b32 {%h1, %h2}, %r4; mov.b32 %r3, {%h2, %h1};", 0x0001_0002),
        (
            "mov.u32 %r4, 1; T: .branchtargets B0, B1; brx.idx %r4, T; B0: trap; B1: mov.u32 %r3, 6;",
            6,
        ),
    ];
    let store = |(index, (text, _)): (usize, &(&str, u32))| {
        format!("{text} st.global.u32 [%y + {}], %r3;\n", 4 * index)
    };
    let body: String = cases.iter().enumerate().map(store).collect();
    everywhere(|device| {
        let kernel = device.compile(module(before, &body))?.kernel("k")?;
        assert_eq!(
            run::<u32, u32>(&kernel, Grid::blocks(1, 1), &[0], cases.len())?,
            cases.map(|it| it.1)
        );
        Ok(())
    });
}

#[test]
fn a_file_as_an_editor_saves_it_runs_alike() {
    let plain = include_str!("../fixtures/axpy.ptx").replace("\r\n", "\n");
    let wide = plain.encode_utf16().flat_map(u16::to_le_bytes);
    for text in [
        plain.replace('\n', "\r\n").into_bytes(),
        plain.replace('\n', "\r").into_bytes(),
        format!("\u{feff}// gr\u{fc}\u{df}e {{\n{plain}\0").into_bytes(),
        [0xff, 0xfe].into_iter().chain(wide).collect(),
    ] {
        let stream = cpu().new_stream().unwrap();
        let kernel = cpu().compile(Source::ptx(text)).unwrap().kernel("axpy").unwrap();
        let (x, mut y) =
            (stream.upload(&[1f32, 2.0]).unwrap(), stream.upload(&[10f32, 20.0]).unwrap());
        // SAFETY: two threads have an element each.
        unsafe { stream.launch(&kernel, Grid::blocks(1, 32), (2f32, &x, &mut y, 2)) }.unwrap();
        assert_eq!(stream.download(&y).unwrap(), [12.0, 24.0]);
    }
}
