//! CUDA graphs, built node by node. Only vendor calls are captured, each on a stream of its own,
//! so no other thread's work can disturb a graph or be disturbed by one.

use std::ptr;
use std::sync::Arc;

use warpline_sys::bindings::cuda::{
    CUDA_MEMCPY3D, CUgraph, CUgraph_st, CUgraphExec_st, CUgraphNode, CUgraphNode_st,
    CUstreamCaptureMode,
};
use warpline_sys::sync::Mutex;
use warpline_types::{Result, bail};

use super::context::Context;
use super::driver::{Driver, Handle, call, query};
use super::queue::CudaQueue;
use super::{array, early, launch, transfer};
use crate::hal::{Command, Executable, GraphNode, Pitched, RawQueue, Region, downcast};

pub(super) struct CudaGraph {
    context: &'static Context,
    /// The driver's graph objects are not thread-safe, and a captured one can be shared.
    graph: Mutex<Handle<CUgraph_st>>,
}

impl CudaGraph {
    fn own(context: &'static Context, graph: CUgraph) -> Self {
        Self { context, graph: Mutex::new(Handle(graph)) }
    }

    pub fn capture(context: &'static Context, call: &mut dyn FnMut(RawQueue)) -> Result<Self> {
        /// Ends the capture if `call` panics.
        struct Capture(&'static Context, Option<CudaQueue>);
        impl Capture {
            fn end(&mut self) -> Result<CudaGraph> {
                let Some(queue) = self.1.take() else { bail!(Driver, "the capture has ended") };
                let driver = self.0.bind()?;
                let mut graph = ptr::null_mut();
                // SAFETY: the stream is capturing.
                unsafe { call!(driver, cuStreamEndCapture(queue.handle(), &mut graph)) }?;
                Ok(CudaGraph::own(self.0, graph))
            }
        }
        impl Drop for Capture {
            fn drop(&mut self) {
                let _ = self.end();
            }
        }

        let (driver, queue) = (context.bind()?, CudaQueue::private(context)?);
        let (stream, mode) = (queue.handle(), CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED);
        // SAFETY: the stream is new and private.
        unsafe { call!(driver, cuStreamBeginCapture_v2(stream, mode)) }?;
        let mut capture = Capture(context, Some(queue));
        call(RawQueue::Cuda(stream.cast()));
        capture.end().map_err(|error| error.about("the call cannot be recorded in a graph"))
    }
}

impl Drop for CudaGraph {
    fn drop(&mut self) {
        let graph = self.graph.get_mut().0;
        if crate::process::is_running() {
            // SAFETY: this is the last use. Graphs that contain this one have their own copies.
            self.context.release(|driver| unsafe { call!(driver, cuGraphDestroy(graph)) });
        }
    }
}

pub(super) struct CudaExecutable {
    pub executable: Handle<CUgraphExec_st>,
    /// An update names its node in the graph that the executable was made from.
    source: CudaGraph,
    nodes: Vec<Handle<CUgraphNode_st>>,
    /// Then its edges depend on its kernels' memory.
    reads_early: bool,
    /// Each replay that waits in a backlog has a share.
    pub unsent_replays: Arc<()>,
}

impl CudaExecutable {
    /// # Safety
    /// As `Backend::build_graph`.
    pub unsafe fn build(context: &'static Context, nodes: &[GraphNode<'_>]) -> Result<Self> {
        let driver = context.bind()?;
        // SAFETY: the context is current.
        let graph: CUgraph = unsafe { query!(driver, cuGraphCreate(_, 0)) }?;
        let source = CudaGraph::own(context, graph);
        let mut added: Vec<Handle<CUgraphNode_st>> = Vec::with_capacity(nodes.len());
        let mut starts = early::Starts::new(nodes);
        for node in nodes {
            let starts_early = context.starts_kernels_early && starts.admit(&node.command);
            let overlaps =
                |earlier: &usize| starts_early && starts.may_follow(&nodes[*earlier].command);
            let after = node.after.iter().filter(|earlier| !overlaps(earlier));
            let after: Vec<CUgraphNode> = after.map(|&earlier| added[earlier].0).collect();
            // SAFETY: the caller's promise, and the earlier nodes are this graph's.
            let new = unsafe { add(context, &driver, graph, &after, &node.command) }?;
            for from in node.after.iter().copied().filter(overlaps).map(|it| added[it].0) {
                // SAFETY: both are kernels of this graph.
                unsafe {
                    call!(driver, cuGraphAddDependencies_v2(graph, &from, &new, &early::EDGE, 1))
                }?;
            }
            added.push(Handle(new));
        }
        // SAFETY: the graph is complete.
        let executable = unsafe { query!(driver, cuGraphInstantiateWithFlags(_, graph, 0)) }?;
        Ok(Self {
            executable: Handle(executable),
            source,
            nodes: added,
            reads_early: starts.reads_early,
            unsent_replays: Arc::default(),
        })
    }
}

fn describe_plain_copy(from: Region, to: Region) -> CUDA_MEMCPY3D {
    let side = |region| Pitched { region, row: 0, plane: 0 };
    transfer::describe_copy(&side(from), &side(to), [from.bytes, 1, 1])
}

/// # Safety
/// As `Backend::build_graph`; `after` holds nodes of `graph`, and the context is current.
unsafe fn add(
    context: &Context,
    driver: &Driver,
    graph: CUgraph,
    after: &[CUgraphNode],
    command: &Command<'_>,
) -> Result<CUgraphNode> {
    let (count, handle) = (after.len(), context.handle.0);
    let after = if count == 0 { ptr::null() } else { after.as_ptr() };
    // SAFETY: the caller's promise. The driver copies each description.
    unsafe {
        let add_copy =
            |copy| query!(driver, cuGraphAddMemcpyNode(_, graph, after, count, &copy, handle));
        match *command {
            Command::Launch(launch) => launch::describe(driver, &launch, |kernel| {
                let node = query!(driver, cuGraphAddKernelNode_v2(_, graph, after, count, kernel))?;
                let (attributes, count) = launch::attributes(&launch);
                for attribute in &attributes[..count] {
                    call!(
                        driver,
                        cuGraphKernelNodeSetAttribute(node, attribute.id, &attribute.value)
                    )?;
                }
                Ok(node)
            }),
            Command::Copy { from, to } => add_copy(describe_plain_copy(from, to)),
            Command::CopyPitched { from, to, extent } => {
                add_copy(transfer::describe_copy(&from, &to, extent))
            }
            Command::CopyArray(copy) => add_copy(array::describe_copy(&copy)),
            Command::Fill { to, pattern } => {
                let fill = transfer::describe_fill(&to, pattern);
                query!(driver, cuGraphAddMemsetNode(_, graph, after, count, &fill, handle))
            }
            Command::Captured(captured) => {
                let child = downcast::<CudaGraph>(captured)?.graph.lock();
                query!(driver, cuGraphAddChildGraphNode(_, graph, after, count, child.0))
            }
            Command::Replay(_) => {
                bail!(Unsupported, "a graph holds another's commands, not its replay")
            }
        }
    }
}

impl Executable for CudaExecutable {
    unsafe fn update(&mut self, node: usize, command: &Command<'_>) -> Result<()> {
        if Arc::get_mut(&mut self.unsent_replays).is_none() {
            bail!(Busy, "the change would reach an earlier replay that has not been sent yet");
        }
        if self.reads_early {
            bail!(Unsupported, "the change may let a kernel read too early");
        }
        let context = self.source.context;
        let (driver, handle) = (context.bind()?, context.handle.0);
        let (executable, node) = (self.executable.0, self.nodes[node].0);
        // SAFETY: the caller's promise, and the node is of the executable's source.
        unsafe {
            let set_copy = |copy| {
                call!(driver, cuGraphExecMemcpyNodeSetParams(executable, node, &copy, handle))
            };
            match *command {
                Command::Launch(launch) => launch::describe(&driver, &launch, |kernel| {
                    call!(driver, cuGraphExecKernelNodeSetParams_v2(executable, node, kernel))
                }),
                Command::Copy { from, to } => set_copy(describe_plain_copy(from, to)),
                Command::CopyPitched { from, to, extent } => {
                    set_copy(transfer::describe_copy(&from, &to, extent))
                }
                Command::CopyArray(copy) => set_copy(array::describe_copy(&copy)),
                Command::Fill { to, pattern } => {
                    let fill = transfer::describe_fill(&to, pattern);
                    call!(driver, cuGraphExecMemsetNodeSetParams(executable, node, &fill, handle))
                }
                Command::Captured(_) | Command::Replay(_) => {
                    bail!(Unsupported, "a captured call cannot be changed")
                }
            }
        }
    }
}

impl Drop for CudaExecutable {
    fn drop(&mut self) {
        // SAFETY: this is the last use, and no replay is running.
        self.source
            .context
            .release(|driver| unsafe { call!(driver, cuGraphExecDestroy(self.executable.0)) });
    }
}
