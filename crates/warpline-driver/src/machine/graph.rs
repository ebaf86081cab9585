//! Graphs, and their instances, which can be launched.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use warpline_sys::sync::Mutex;

use super::handles::{self, Object, object};
use super::schedule::Mark;
use super::stream::Stream;
use super::work::{Step, Task, Work};
use crate::code::{Code, Result, require};

pub struct Graph {
    pub handle: usize,
    /// By their handles, and so in the order of their making.
    pub nodes: Mutex<BTreeMap<usize, Node>>,
}

object!(Graph, "graph", INVALID_VALUE);

#[derive(Clone)]
pub struct Node {
    pub after: Vec<usize>,
    pub task: Task,
    /// In a clone, the node that it was made from.
    pub original: usize,
    /// The pointers to its arguments that the program was last given.
    pub told: Vec<usize>,
}

/// The graph of a node.
struct Home(Arc<Graph>);

object!(Home, "node", INVALID_VALUE);

impl Work {
    /// Its `CUgraphNodeType`.
    pub fn node_type(&self) -> u32 {
        match self {
            Self::Kernel(_) => 0,
            Self::Transfer(transfer) => 1 + u32::from(transfer.is_fill()),
            Self::Host(..) | Self::Callback(..) => 3,
            Self::Graph(_) => 4,
            Self::Nothing => 5,
            Self::Wait(_) | Self::Await(_) => 6,
            Self::Record(_) | Self::Reach(_) => 7,
            Self::Allocate(_) => 10,
            Self::Free(_) => 11,
            Self::WaitValue(..) | Self::WriteValue(_) => 12,
        }
    }
}

impl Task {
    /// Takes other work of the same type.
    pub fn replace(&mut self, task: Self) -> Result {
        require(task.work.node_type() == self.work.node_type()).map(|()| *self = task)
    }
}

impl Graph {
    pub fn create() -> Arc<Self> {
        let graph = Arc::new(Self { handle: handles::fresh(), nodes: Mutex::default() });
        Self::handles().insert(graph.handle, Arc::clone(&graph));
        graph
    }

    pub fn destroy(handle: usize) -> Result {
        let graph = Self::handles().remove(handle)?;
        graph.nodes.lock().keys().for_each(|&node| drop(Home::handles().forget(node)));
        Ok(())
    }

    pub fn of(node: usize) -> Result<Arc<Self>> {
        Home::handles().get(node).map(|home| Arc::clone(&home.0))
    }

    pub fn with_node<R>(node: usize, work: impl FnOnce(&mut Node) -> R) -> Result<R> {
        Self::of(node)?.nodes.lock().get_mut(&node).map(work).ok_or(Code::INVALID_VALUE)
    }

    pub fn add(self: &Arc<Self>, after: &[usize], task: Task) -> Result<usize> {
        let mut nodes = self.nodes.lock();
        require(after.iter().all(|it| nodes.contains_key(it)))?;
        require(BTreeSet::from_iter(after).len() == after.len())?;
        let handle = Home::handles().add(Home(Arc::clone(self)));
        nodes.insert(handle, Node { after: after.to_vec(), task, original: 0, told: Vec::new() });
        Ok(handle)
    }

    pub fn remove(node: usize) -> Result {
        let home = Home::handles().remove(node)?;
        let mut nodes = home.0.nodes.lock();
        nodes.remove(&node);
        nodes.values_mut().for_each(|it| it.after.retain(|&it| it != node));
        Ok(())
    }

    /// Adds an edge that is not there, or removes one that is.
    pub fn set_edge(&self, from: usize, to: usize, is_wanted: bool) -> Result {
        let mut nodes = self.nodes.lock();
        require(from != to && nodes.contains_key(&from))?;
        let after = &mut nodes.get_mut(&to).ok_or(Code::INVALID_VALUE)?.after;
        require(after.contains(&from) != is_wanted)?;
        after.retain(|&it| it != from);
        after.extend(is_wanted.then_some(from));
        Ok(())
    }

    pub fn edges(&self) -> Vec<[usize; 2]> {
        let nodes = self.nodes.lock();
        nodes
            .iter()
            .flat_map(|(&to, node)| node.after.iter().map(move |&from| [from, to]))
            .collect()
    }

    /// Some nodes, and all that they come after.
    pub fn ancestors(&self, last: &[usize]) -> BTreeSet<usize> {
        let (nodes, mut found, mut pending) = (self.nodes.lock(), BTreeSet::new(), last.to_vec());
        while let Some(node) = pending.pop() {
            pending.extend(
                nodes.get(&node).filter(|_| found.insert(node)).iter().flat_map(|it| &it.after),
            );
        }
        found
    }

    pub fn duplicate(&self) -> usize {
        let (clone, nodes) = (Self::create(), self.nodes.lock());
        let new = |&old: &usize| (old, Home::handles().add(Home(Arc::clone(&clone))));
        let handles: HashMap<_, _> = nodes.keys().map(new).collect();
        clone.nodes.lock().extend(nodes.iter().map(|(&original, node)| {
            let after = node.after.iter().map(|it| handles[it]).collect();
            (
                handles[&original],
                Node { after, task: node.task.clone(), original, told: Vec::new() },
            )
        }));
        clone.handle
    }

    /// Its nodes in an order in which they can run, unless there is a cycle.
    pub fn steps(&self) -> Result<Vec<Step>> {
        let (mut followers, mut indices) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
        let nodes = self.nodes.lock();
        let mut missing = HashMap::new();
        for (&handle, node) in nodes.iter() {
            missing.insert(handle, node.after.len());
            node.after.iter().for_each(|&from| followers.entry(from).or_default().push(handle));
        }
        let mut ready: BTreeSet<_> =
            missing.iter().filter(|it| *it.1 == 0).map(|it| *it.0).collect();
        let mut steps = Vec::new();
        while let Some(node) = ready.pop_first() {
            let after = nodes[&node].after.iter().map(|it| indices[it]).collect();
            indices.insert(node, steps.len());
            steps.push(Step { node, after, task: nodes[&node].task.clone(), is_enabled: true });
            for follower in followers.remove(&node).unwrap_or_default() {
                let count = missing.entry(follower).and_modify(|it| *it -= 1).or_default();
                ready.extend((*count == 0).then_some(follower));
            }
        }
        require(steps.len() == nodes.len()).map(|()| steps)
    }
}

pub struct Instance {
    pub flags: u64,
    steps: Mutex<Vec<Step>>,
    /// Its launches follow each other, on whichever streams.
    last: Mutex<Option<Arc<Mark>>>,
}

object!(Instance, "executable graph", INVALID_VALUE);

/// Steps in which events stand for what they mean at this launch.
fn bound(steps: &[Step]) -> Work {
    let bind = |step: &Step| {
        let work = match &step.task.work {
            Work::Record(event) => event.recording(),
            Work::Wait(event) => event.waiting(),
            Work::Graph(steps) => bound(steps),
            work => work.clone(),
        };
        Step { task: Task { work, ..step.task.clone() }, ..step.clone() }
    };
    Work::Graph(steps.iter().map(bind).collect())
}

impl Instance {
    pub fn create(graph: &Graph, flags: u64) -> Result<usize> {
        let steps = Mutex::new(graph.steps()?);
        Ok(Self::handles().add(Self { flags, steps, last: Mutex::default() }))
    }

    pub fn with_step<R>(
        &self,
        node: usize,
        work: impl FnOnce(&mut Step) -> Result<R>,
    ) -> Result<R> {
        work(self.steps.lock().iter_mut().find(|it| it.node == node).ok_or(Code::INVALID_VALUE)?)
    }

    /// Takes the work of a graph of the same form, or gives a `CUgraphExecUpdateResult` and a node.
    pub fn update(&self, graph: &Graph) -> Result<(), (u32, usize)> {
        const TOPOLOGY: u32 = 2;
        const NODE_TYPE: u32 = 3;
        let (new, mut steps) = (graph.steps().map_err(|_| (TOPOLOGY, 0))?, self.steps.lock());
        if new.len() != steps.len() {
            return Err((TOPOLOGY, 0));
        }
        for (old, new) in steps.iter().zip(&new) {
            if old.after != new.after {
                return Err((TOPOLOGY, new.node));
            } else if old.task.work.node_type() != new.task.work.node_type() {
                return Err((NODE_TYPE, new.node));
            }
        }
        steps.iter_mut().zip(new).for_each(|(old, new)| old.task = new.task);
        Ok(())
    }

    pub fn launch(&self, stream: &Arc<Stream>) -> Result {
        stream.refuse_capture()?;
        let mut last = self.last.lock();
        if let Some(mark) = last.clone() {
            stream.submit(Work::Await(mark))?;
        }
        let work = bound(&self.steps.lock());
        stream.submit(work).map(|mark| *last = mark)
    }
}
