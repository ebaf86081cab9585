//! Where the variables of a [`Flow`] are needed.

use super::flow::{End, Flow, Name};
use warpline_ptx::Origin;

/// With more pairs of a block and a variable, the code would take too long to compile.
const MAX_PAIRS: usize = 1 << 22;

pub struct Lives {
    /// For each block, the variables that a thread at its start still needs, in rising order.
    pub needed: Vec<Vec<Name>>,
    /// Those of them that it may have written since it passed a barrier.
    pub fresh: Vec<Vec<Name>>,
    /// For each variable, the blocks that write it, once for each time.
    pub writers: Vec<Vec<usize>>,
    /// Whether each variable is needed at the start of any block.
    pub crosses: Vec<bool>,
}

impl Lives {
    /// It also makes each variable start as 0 that could be read before it is written.
    pub fn new(flow: &mut Flow<'_>) -> Option<Self> {
        let mut lives = Self::needs(flow)?;
        if !lives.needed[0].is_empty() {
            for &name in &lives.needed[0] {
                flow.blocks[flow.entries[flow.variables[name].activation]].zeros.push(name);
            }
            lives = Self::needs(flow)?;
        }
        let mut marks = vec![usize::MAX; flow.blocks.len()];
        for name in (0..flow.variables.len()).filter(|&it| lives.crosses[it]) {
            let mut pending = lives.writers[name].clone();
            while let Some(block) = pending.pop() {
                let writes = lives.writers[name].binary_search(&block).is_ok();
                if writes || !matches!(flow.blocks[block].end, End::Barrier) {
                    for next in flow.successors(block) {
                        if lives.is_needed(name, next)
                            && std::mem::replace(&mut marks[next], name) != name
                        {
                            lives.fresh[next].push(name);
                            pending.push(next);
                        }
                    }
                }
            }
        }
        Some(lives)
    }

    pub fn is_needed(&self, name: Name, block: usize) -> bool {
        self.needed[block].binary_search(&name).is_ok()
    }

    /// Walks back from each read to the writes.
    fn needs(flow: &Flow<'_>) -> Option<Self> {
        let (count, blocks) = (flow.variables.len(), flow.blocks.len());
        let (mut readers, mut writers) = (vec![Vec::new(); count], vec![Vec::new(); count]);
        let mut predecessors = vec![Vec::new(); blocks];
        for (number, block) in flow.blocks.iter().enumerate() {
            flow.successors(number).into_iter().for_each(|it| predecessors[it].push(number));
            let mut visit = |inputs: &[Name], outputs: &[Name]| {
                for &name in inputs.iter().filter(|&&it| writers[it].last() != Some(&number)) {
                    readers[name].extend(
                        (flow.variables[name].kind.origin == Origin::Written).then_some(number),
                    );
                }
                outputs.iter().for_each(|&name| writers[name].push(number));
            };
            visit(&[], &block.zeros);
            block.steps.iter().for_each(|step| visit(&step.inputs, &step.outputs));
            visit(block.end.test().as_slice(), &[]);
        }
        let crosses = readers.iter().map(|it| !it.is_empty()).collect();
        let (mut needed, mut pairs) = (vec![Vec::new(); blocks], 0);
        for (name, mut pending) in readers.into_iter().enumerate() {
            while let Some(block) = pending.pop() {
                if needed[block].last() != Some(&name) {
                    needed[block].push(name);
                    pairs += 1;
                    pending.extend(
                        predecessors[block]
                            .iter()
                            .filter(|it| writers[name].binary_search(it).is_err()),
                    );
                }
            }
            (pairs < MAX_PAIRS).then_some(())?;
        }
        Some(Self { needed, fresh: vec![Vec::new(); blocks], writers, crosses })
    }
}
