//! Barriers, fences, and the operations of a warp's lanes together.

use warpline_types::Result;

use super::operands::pair;
use super::{Decoder, exactly, lacking, malformed};
use crate::instruction::{Action, Barrier, Ordering, Register, Scope};
use crate::mbarrier::{self, Step};
use crate::operation::Relation;
use crate::text::body::Operand;
use crate::types::Type;
use crate::warp::{Exchange, Shuffle};

impl<'m> Decoder<'_, 'm> {
    /// Takes the modifiers of the memory model, and gives what they say if they name an order.
    pub(super) fn ordering(&mut self) -> Option<Ordering> {
        let scope = self.scope();
        let order = self.one_of("relaxed acquire release acq_rel sc")?;
        let [acquires, releases] =
            ["release", "acquire"].map(|it| order != it && order != "relaxed");
        Some(Ordering { scope, acquires, releases })
    }

    pub(super) fn scope(&mut self) -> Scope {
        match self.one_of("cta cluster gpu gl sys") {
            Some("cta") => Scope::Block,
            Some("cluster") => Scope::Cluster,
            word => {
                self.linker.kernel.has_system_scope |= word == Some("sys");
                Scope::Grid
            }
        }
    }

    /// As `ordering`, for an instruction that has `usual` unless it says otherwise.
    pub(super) fn ordering_or(&mut self, usual: Ordering) -> Ordering {
        let scope = self.scope();
        Ordering { scope, ..self.ordering().unwrap_or(usual) }
    }

    pub(super) fn fence(&mut self) -> Result<()> {
        let ordering =
            self.ordering_or(Ordering { acquires: true, releases: true, ..Ordering::RELAXED });
        // A fence between proxies orders nothing between threads.
        if !self.has("proxy") {
            self.emit(Action::Fence(ordering), &[], &[]);
        }
        self.modifiers.clear();
        Ok(())
    }

    pub(super) fn barrier(&mut self, operands: &[Operand<'m>]) -> Result<()> {
        self.ignore("aligned cta");
        if self.has("warp") {
            self.needs("sync")?;
            let members = self.read(&exactly::<1>(operands)?[0], Type::B32)?;
            self.emit(Action::Exchange(Exchange::Synchronise), &[members], &[]);
            return Ok(());
        } else if self.has("cluster") {
            self.ignore("release acquire relaxed");
            let waits = exactly::<0>(operands).and(self.needs("arrive wait"))? == "wait";
            self.emit(if waits { Action::ClusterWait } else { Action::ClusterArrive }, &[], &[]);
            return Ok(());
        }
        let kind = self.needs("sync arrive red")?;
        let (reduction, named) = match operands {
            [to, named @ .., test] if kind == "red" => (Some((to, test)), named),
            _ => (None, operands),
        };
        let mut inputs = self.read_all(named, Type::B32)?;
        match inputs.len() {
            1 if kind == "sync" || reduction.is_some() => inputs.push(self.word(0)),
            2 if kind != "red" || reduction.is_some() => {}
            _ => return malformed("it takes a barrier's number, and may take a count of threads"),
        }
        let Some((to, test)) = reduction else {
            let barrier = if kind == "sync" { Barrier::Wait } else { Barrier::Arrive };
            self.emit(Action::Barrier(barrier), &inputs, &[]);
            return Ok(());
        };
        let name = self.needs("popc and or")?;
        let ty = self.ty(if name == "popc" { "u32" } else { "pred" })?;
        let (test, zero) = (self.read(test, Type::PREDICATE)?, self.word(0));
        inputs.push(if name == "and" { self.not(test) } else { test });
        let count = self.results(Action::Barrier(Barrier::Count), &inputs, 1, false)[0];
        let value = match name {
            "popc" => count,
            "and" => self.relate(Relation::Equal, Type::B32, count, zero),
            _ => self.relate(Relation::Unequal, Type::B32, count, zero),
        };
        self.assign(to, ty, value)
    }

    pub(super) fn memory_barrier(&mut self, operands: &[Operand<'m>]) -> Result<()> {
        self.ignore("noComplete");
        self.ordering();
        let (_, space) = (self.ty("b64")?, self.space());
        let name = self
            .one_of("arrive arrive_drop test_wait try_wait init inval complete_tx pending_count");
        let expects = self.has("expect_tx");
        let (to, address, number) = match (name, operands) {
            (Some("pending_count"), [to, token]) => {
                let token = self.read(token, Type::B64)?;
                let count = self.rarely(false, &[token], |&[token, ..]| mbarrier::pending(token));
                return self.assign(to, Type::B32, count);
            }
            (Some("inval"), [address]) => (&Operand::Sink, address, None),
            (Some("init" | "complete_tx") | None, [address, number]) => {
                (&Operand::Sink, address, Some(number))
            }
            (Some("arrive" | "arrive_drop"), [to, address]) => (to, address, None),
            (Some("arrive" | "arrive_drop" | "test_wait" | "try_wait"), [to, address, number])
            | (Some("try_wait"), [to, address, number, _]) => (to, address, Some(number)),
            _ => return lacking("this form, with these operands"),
        };
        let ((space, address), one) = (self.whole_address(address, space)?, self.word(1));
        let is_test = matches!(name, Some("test_wait" | "try_wait"));
        let mut number = match number {
            Some(token) if is_test && !self.has("parity") => {
                let token = self.read(token, Type::B64)?;
                self.rarely(false, &[token], |&[token, ..]| mbarrier::parity(token))
            }
            Some(number) => self.read(number, Type::B32)?,
            None => one,
        };
        if expects {
            self.emit(Action::MemoryBarrier(space, Step::ExpectBytes), &[address, number], &[]);
            number = one;
        }
        let step = match name {
            None if expects => return Ok(()),
            None => return lacking("this form"),
            Some("init") => Step::Initialise,
            Some("inval") => Step::Invalidate,
            Some("complete_tx") => Step::CompleteBytes,
            Some("arrive") => Step::Arrive,
            Some("arrive_drop") => Step::ArriveAndDrop,
            Some(_) => Step::Test,
        };
        let value =
            self.results(Action::MemoryBarrier(space, step), &[address, number], 1, !is_test)[0];
        self.assign(to, if is_test { Type::PREDICATE } else { Type::B64 }, value)
    }

    pub(super) fn exchange(&mut self, opcode: &str, operands: &[Operand<'m>]) -> Result<()> {
        // The forms from before Volta have no set of lanes.
        let (members, operands) = match operands {
            [rest @ .., members] if self.has("sync") => (self.read(members, Type::B32)?, rest),
            _ => (self.results(Action::ActiveMask, &[], 1, false)[0], operands),
        };
        let (to, from) = match opcode {
            "activemask" | "elect" => (&exactly::<1>(operands)?[0], &operands[1..]),
            "shfl" => (&exactly::<4>(operands)?[0], &operands[1..]),
            _ => (&exactly::<2>(operands)?[0], &operands[1..]),
        };
        let [to, flag] = pair(to);
        let (exchange, ty, mode) = match opcode {
            "activemask" => return self.ty("b32").and_then(|ty| self.assign(to, ty, members)),
            "elect" => (Exchange::Elect, Type::B32, ""),
            "shfl" => (Exchange::Shuffle(self.shuffle()?), self.ty("b32")?, ""),
            "match" => (Exchange::Match, self.ty("b32 b64")?, self.needs("any all")?),
            "vote" => {
                let mode = self.needs("ballot all any uni")?;
                self.ty(if mode == "ballot" { "b32" } else { "pred" })?;
                (Exchange::Ballot, Type::PREDICATE, mode)
            }
            _ => self.reduction().map(|(exchange, ty)| (exchange, ty, ""))?,
        };
        let inputs = [vec![members], self.read_all(from, ty)?].concat();
        let has_second = !matches!(flag, Operand::Sink) || matches!(mode, "all" | "uni");
        let found =
            self.results(Action::Exchange(exchange), &inputs, 1 + usize::from(has_second), false);
        let (first, second) = (found[0], found[found.len() - 1]);
        match (exchange, mode) {
            (Exchange::Ballot, "all" | "any" | "uni") => {
                let verdict = self.verdict(mode, first, second);
                self.assign(to, Type::PREDICATE, verdict)
            }
            (Exchange::Match, "all") => {
                let (is_same, zero) = (self.verdict(mode, first, second), self.word(0));
                let lanes = self.select(is_same, second, zero);
                self.assign(to, Type::B32, lanes)?;
                self.assign(flag, Type::PREDICATE, is_same)
            }
            (Exchange::Shuffle(_) | Exchange::Elect, _) => {
                self.assign(to, Type::B32, first)?;
                self.assign(flag, Type::PREDICATE, second)
            }
            _ if has_second => malformed("it has one result"),
            _ => self.assign(to, Type::B32, first),
        }
    }

    fn verdict(&mut self, mode: &str, ballot: Register, members: Register) -> Register {
        let zero = self.word(0);
        match mode {
            "any" => self.relate(Relation::Unequal, Type::B32, ballot, zero),
            "all" => self.relate(Relation::Equal, Type::B32, ballot, members),
            _ => self.rarely(false, &[ballot, members], |&[a, b, ..]| (a == 0 || a == b).into()),
        }
    }

    fn shuffle(&mut self) -> Result<Shuffle> {
        Ok(match self.needs("up down bfly idx")? {
            "up" => Shuffle::Up,
            "down" => Shuffle::Down,
            "bfly" => Shuffle::Butterfly,
            _ => Shuffle::Index,
        })
    }

    fn reduction(&mut self) -> Result<(Exchange, Type)> {
        let (name, ty) = (self.needs("add min max and or xor")?, self.ty("u32 s32 b32")?);
        let exchange = match name {
            "add" => Exchange::Add,
            "min" => Exchange::Min(ty.is_signed()),
            "max" => Exchange::Max(ty.is_signed()),
            "and" => Exchange::And,
            "or" => Exchange::Or,
            _ => Exchange::Xor,
        };
        Ok((exchange, ty))
    }
}
