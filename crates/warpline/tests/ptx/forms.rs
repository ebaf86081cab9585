//! Every form in `forms.txt`, on awkward and random operands.

use warpline::{Device, Grid, Result};

use crate::common::{self, Random};
use crate::{cpu, module, run};

pub const THREADS: usize = 1024;
/// Each kind of operand has a column of numbers for each of its places.
const LETTERS: &str = "phrlHRLcfdtebEBq";
const PLACES: usize = 5;
/// How many results of each approximate form are recorded.
const SAMPLES: usize = 48;

/// The forms of one line.
pub struct Family {
    pub forms: Vec<String>,
    result: char,
    last_digits: u64,
    absolute: f64,
}

impl Family {
    fn is_exact(&self) -> bool {
        self.last_digits == 0 && self.absolute == 0.0
    }
}

/// What a shell makes of `a{b,c}`.
fn expand(text: &str) -> Vec<String> {
    let Some(open) = text.find('{') else { return vec![text.to_owned()] };
    let (mut depth, mut cuts) = (0, vec![open]);
    for (at, letter) in text.char_indices().skip(open) {
        depth += i32::from(letter == '{') - i32::from(letter == '}');
        cuts.extend((depth == 0 || (depth == 1 && letter == ',')).then_some(at));
        if depth == 0 {
            break;
        }
    }
    let rest = &text[cuts[cuts.len() - 1] + 1..];
    cuts.windows(2)
        .flat_map(|cut| expand(&[&text[..open], &text[cut[0] + 1..cut[1]], rest].concat()))
        .collect()
}

pub fn families() -> Vec<Family> {
    let lines =
        include_str!("forms.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let family = |line: &str| {
        let fields: Vec<_> = line.split('\t').collect();
        let mut bounds = fields.get(2).into_iter().flat_map(|it| it.split(' '));
        Family {
            forms: expand(&fields[..2].join(" ")),
            result: fields[1].chars().next().unwrap(),
            last_digits: bounds.next().map_or(0, |it| it.parse().unwrap()),
            absolute: bounds.next().map_or(0.0, |it| it.parse().unwrap()),
        }
    };
    lines.map(family).collect()
}

/// The name of the registers for a kind of operand, and their bits.
fn class(letter: char) -> (&'static str, usize) {
    match letter {
        'l' | 'L' | 'd' => ("%l", 64),
        'h' | 'H' | 'e' | 'b' | 'q' => ("%h", 16),
        'p' => ("%p", 32),
        _ => ("%r", 32),
    }
}

/// The bits of a format's exponent and fraction.
fn format(letter: char) -> Option<(u32, u32)> {
    match letter.to_ascii_lowercase() {
        'f' | 't' => Some((8, 23)),
        'd' => Some((11, 52)),
        'e' => Some((5, 10)),
        'b' => Some((8, 7)),
        _ => None,
    }
}

fn operand(letter: char, random: &mut Random) -> u64 {
    let (any, is_awkward, top) =
        (random.next(), random.below(2) == 0, 1u64 << (class(letter).1 - 1));
    let mut pick = |values: &[u64]| values[random.below(values.len())];
    match (letter, format(letter)) {
        ('E' | 'B', _) => {
            (0..2).fold(0, |pair, _| pair << 16 | operand(letter.to_ascii_lowercase(), random))
        }
        ('t', _) => ((any as i32 as f32) / 2f32.powi(31) * std::f32::consts::PI).to_bits().into(),
        (_, Some((exponent_bits, bits))) => {
            let (bias, ones) = ((1 << (exponent_bits - 1)) - 1, (1 << bits) - 1);
            let around = [0, 7, 8, 15, 16, 31, 32, 63, 64, bits.into()]
                .map(|it: u64| (bias + it).min(2 * bias));
            let exponent = match is_awkward {
                true => pick(&[&around[..], &[0, 0, 1, bias - 1, 2 * bias, 2 * bias + 1]].concat()),
                false => (bias + (any >> 53) % 40).saturating_sub(26),
            };
            // Ties of each narrower format.
            let fraction = pick(&[
                0,
                0,
                1,
                ones,
                1 << (bits - 1),
                any & ones << (bits - 4),
                any & ones << bits >> 8,
                any & ones << bits >> 11,
                any,
                any,
                any,
            ]);
            any >> 63 << (exponent_bits + bits) | exponent << bits | fraction & ones
        }
        ('p', _) => any & 1,
        ('c', _) => pick(&[any % 70, any % 70, any % 256]),
        ('H' | 'R' | 'L', _) => (any >> pick(&[0, 40, 58])) & !4 | 2,
        _ if is_awkward => pick(&[
            0,
            1,
            2,
            0x7f,
            0x80,
            0xff,
            0x7fff,
            0x8000,
            0x80_0000,
            top - 1,
            top,
            top + 1,
            !1,
            !0,
        ]),
        _ => any >> pick(&[0, 0, 0, 44, 56]),
    }
}

/// The instruction, with what it needs around it to leave all that it does in its first operand.
fn statement(name: &str, operands: &[String], bits: usize, offset: usize) -> String {
    let (result, plain) = (&operands[0], format!("{name} {};", operands.join(", ")));
    if let Some(rest) = name.strip_prefix("atom.") {
        let space = &rest[..6];
        let at = if space == "global" { format!("[%y + {offset}]") } else { "[%r10]".to_owned() };
        let (first, others) = (&operands[1], operands[2..].join(", "));
        return format!(
            "st.{space}.b{bits} {at}, {first}; {name} {result}, {at}, {others};
             ld.{space}.b{bits} {result}, {at};"
        );
    }
    let kind = if name.starts_with("sub") { "sub" } else { "add" };
    let takes_carry = ["addc", "subc", "madc"].iter().any(|it| name.starts_with(it));
    let before = format!("shl.b32 %r9, %r0, 31; {kind}.cc.u32 %r9, 1, %r9; ");
    let before = if kind == "add" { before.replace("1, %r9", "%r9, %r9") } else { before };
    let after = format!("{kind}c.u{bits} {result}, {result}, 0;");
    [if takes_carry { &before } else { "" }, &plain, if name.contains(".cc") { &after } else { "" }]
        .concat()
}

/// One kernel, which gives a row of results for each form.
pub fn body<'f>(forms: impl IntoIterator<Item = &'f String>) -> String {
    let mut body = "mad.lo.u64 %x, %i, 8, %x; mad.lo.u64 %y, %i, 8, %y; .shared .b64 s[256];
        mov.u32 %r10, s; mov.u32 %r9, %tid.x; mad.lo.u32 %r10, %r9, 8, %r10;\n"
        .to_owned();
    for (row, form) in forms.into_iter().enumerate() {
        let (name, operands) = form.split_once(' ').unwrap();
        let mut spelled = Vec::new();
        for (place, operand) in operands.split(' ').enumerate() {
            let Some(kind) = LETTERS.find(&operand[..1]) else {
                spelled.push(operand.to_owned());
                continue;
            };
            let ((prefix, bits), offset) =
                (class(operand.chars().next().unwrap()), 8 * THREADS * (PLACES * kind + place));
            body += &match prefix {
                "%p" => format!(
                    "ld.global.b32 %r9, [%x + {offset}]; setp.ne.b32 %p{}, %r9, 0;",
                    place + 1
                ),
                _ => format!("ld.global.b{bits} {prefix}{}, [%x + {offset}];", place + 1),
            };
            spelled.push(format!("{prefix}{}{}", place + 1, &operand[1..]));
        }
        let ((prefix, bits), offset) = (class(operands.chars().next().unwrap()), 8 * THREADS * row);
        let (number, prefix) =
            if prefix == "%p" { ("selp.b32 %r1, 1, 0, %p1;", "%r") } else { ("", prefix) };
        body += &format!(
            "{} {number} st.global.b{bits} [%y + {offset}], {prefix}1;\n",
            statement(name, &spelled, bits, offset)
        );
    }
    body
}

pub fn operands() -> Vec<u64> {
    let mut random = Random(6);
    LETTERS
        .chars()
        .flat_map(|it| vec![it; PLACES * THREADS])
        .map(|it| operand(it, &mut random))
        .collect()
}

fn results(device: &Device, family: &Family, operands: &[u64], grid: Grid) -> Result<Vec<u64>> {
    run(
        &device.compile(module("", &body(&family.forms)))?.kernel("k")?,
        grid,
        operands,
        family.forms.len() * THREADS,
    )
}

/// The manual does not say which NaN a result is.
fn agree(family: &Family, found: u64, expected: u64) -> bool {
    let Some((exponent_bits, bits)) = format(family.result) else { return found == expected };
    let (sign, infinity) = (1u64 << (exponent_bits + bits), ((1u64 << exponent_bits) - 1) << bits);
    let value = |it: u64| {
        let steps = ((it & !sign) >> bits).max(1) - 1;
        let size = ((it & !sign) - (steps << bits)) as f64
            * 2f64.powi(steps as i32 + 2 - (1 << (exponent_bits - 1)) - bits as i32);
        if it & sign == 0 { size } else { -size }
    };
    (0..if family.result.is_uppercase() { 2 } else { 1 }).all(|half| {
        let [a, b] = [found, expected].map(|it| it >> (16 * half) & (sign | (sign - 1)));
        match (a & !sign > infinity, b & !sign > infinity) {
            (false, false) => {
                a.abs_diff(b) <= family.last_digits || (value(a) - value(b)).abs() < family.absolute
            }
            (a, b) => a == b,
        }
    })
}

/// The operands that a thread has for a form.
pub fn inputs(form: &str, operands: &[u64], thread: usize) -> Vec<u64> {
    let column =
        |(place, operand): (usize, &str)| Some(PLACES * LETTERS.find(&operand[..1])? + place);
    let columns = form.split(' ').skip(1).enumerate().skip(1).filter_map(column);
    columns.map(|it| operands[it * THREADS + thread]).collect()
}

/// Describes the first difference of each form that has one.
fn differences(
    family: &Family,
    operands: &[u64],
    found: &[u64],
    expected: &[u64],
    threads: usize,
) -> Vec<String> {
    let rows = family.forms.iter().zip(found.chunks(THREADS).zip(expected.chunks(THREADS)));
    let describe = |(form, (found, expected)): (&String, (&[u64], &[u64]))| {
        let thread = (0..threads).find(|&it| !agree(family, found[it], expected[it]))?;
        Some(format!(
            "{form}: {:x?} gives {:x}, not {:x}",
            inputs(form, operands, thread),
            found[thread],
            expected[thread]
        ))
    };
    rows.filter_map(describe).collect()
}

/// A value that all threads share takes another way through the engine than one with lanes.
#[test]
fn every_form_runs_and_gives_one_thread_what_it_gives_many() -> Result<()> {
    const ALONE: usize = 64;
    let (operands, mut wrong, mut count) = (operands(), Vec::new(), 0);
    for family in families().into_iter().filter(|it| !it.forms[0].contains(".sync")) {
        let alone = results(&cpu(), &family, &operands, Grid::blocks(ALONE, 1))?;
        let together = results(&cpu(), &family, &operands, Grid::blocks(1, ALONE))?;
        wrong.extend(differences(&family, &operands, &alone, &together, ALONE));
        count += family.forms.len();
    }
    assert!(count > 1500 && wrong.is_empty(), "of {count} forms: {wrong:#?}");
    Ok(())
}

/// A line that stands for a family's results: a hash of them all where they are exact, and otherwise
/// the first few of each form.
fn record(family: &Family, results: &[u64]) -> Vec<u64> {
    if !family.is_exact() {
        return results.chunks(THREADS).flat_map(|row| &row[..SAMPLES]).copied().collect();
    }
    let mix = |hash: u64, &bits: &u64| Random(hash ^ with_one_nan(family, bits)).next();
    vec![results.iter().fold(0, mix)]
}

fn with_one_nan(family: &Family, all: u64) -> u64 {
    let Some((exponent_bits, bits)) = format(family.result) else { return all };
    let (size, infinity) =
        ((1u64 << (exponent_bits + bits)) - 1, ((1u64 << exponent_bits) - 1) << bits);
    (0..if family.result.is_uppercase() { 2 } else { 1 }).fold(all, |all, half| {
        let is_nan = all >> (16 * half) & size > infinity;
        if is_nan { all | (size << 1 | 1) << (16 * half) } else { all }
    })
}

/// With `WARPLINE_RECORD` set to a path, this writes what `forms.recorded` holds.
#[test]
fn every_form_gives_a_gpus_results() {
    let is_recent =
        |device: &Device| common::is_cuda(device) && device.summary().version.major() == 9;
    common::on_devices("a Hopper GPU", is_recent, |device| {
        let (operands, mut wrong) = (operands(), Vec::new());
        let mut recorded = format!("# {}\n", device.summary().name);
        for family in families() {
            let of = |device| results(device, &family, &operands, Grid::blocks(4, THREADS / 4));
            let (engine, expected) = (cpu(), of(device)?);
            wrong.extend(differences(&family, &operands, &of(&engine)?, &expected, THREADS));
            let words: Vec<_> =
                record(&family, &expected).iter().map(|it| format!("{it:x}")).collect();
            recorded += &format!("{}\t{}\n", family.forms[0], words.join(" "));
        }
        if let Some(path) = std::env::var_os("WARPLINE_RECORD") {
            std::fs::write(path, recorded)?;
        }
        assert!(wrong.is_empty(), "{wrong:#?}");
        Ok(())
    });
}

#[test]
fn every_form_gives_the_results_recorded_on_a_gpu() -> Result<()> {
    let (operands, families) = (operands(), families());
    let lines: Vec<_> = include_str!("forms.recorded").lines().skip(1).collect();
    assert_eq!(lines.len(), families.len());
    for (family, line) in families.iter().zip(lines) {
        let (name, words) = line.split_once('\t').unwrap();
        let expected: Vec<_> =
            words.split(' ').map(|it| u64::from_str_radix(it, 16).unwrap()).collect();
        let all = results(&cpu(), family, &operands, Grid::blocks(4, THREADS / 4))?;
        let found = record(family, &all);
        let is_close = !family.is_exact()
            && found.iter().zip(&expected).all(|(&found, &it)| agree(family, found, it));
        assert_eq!((name, found.len()), (&*family.forms[0], expected.len()));
        assert!(is_close || found == expected, "one of {:?}", family.forms);
    }
    Ok(())
}
