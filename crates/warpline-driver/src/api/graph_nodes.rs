//! Adding nodes to graphs, and changing them there or in an instance.

use std::sync::Arc;

use super::copies::{self, Direction};
use super::copies_3d::{Driver3d, Runtime3d};
use super::fills::Fill;
use super::launches::{self, Arguments, Size};
use super::managed::Location;
use super::{Handle, In, Out, calls};
use crate::call;
use crate::code::{Code, Result, require};
use crate::machine::context::Context;
use crate::machine::event::Event;
use crate::machine::graph::{Graph, Instance};
use crate::machine::launch::{self, Launch};
use crate::machine::memory::{self, Kind};
use crate::machine::process;
use crate::machine::transfer::Transfer;
use crate::machine::work::{HostFunction, Task, Work};

/// The parameters of one type of node.
trait Parameters: Copy {
    fn work(self) -> Result<Work>;
}

/// `cudaKernelNodeParams`, and the start of the driver's.
#[derive(Clone, Copy)]
#[repr(C)]
struct KernelNode {
    kernel: usize,
    blocks: Size,
    threads: Size,
    shared_bytes: u32,
    arguments: Arguments,
    extra: Arguments,
}

impl Parameters for In<KernelNode> {
    fn work(self) -> Result<Work> {
        let KernelNode { mut kernel, blocks, threads, shared_bytes, arguments, extra } =
            self.get()?;
        if kernel == 0 && !call::is_runtime() {
            // The driver's has a library's kernel after these.
            kernel = self.cast().at(size_of::<KernelNode>() / 8)?;
        }
        let shape = launches::shape(blocks, threads, shared_bytes as usize);
        Ok(Work::Kernel(
            launches::prepare(kernel, shape, arguments, extra).map_err(|it| it.0)?.into(),
        ))
    }
}

/// The driver's or the runtime's.
#[derive(Clone, Copy)]
struct CopyNode;

fn transfer(transfer: Result<Transfer>) -> Result<Work> {
    transfer.map(|it| Work::Transfer(it.into()))
}

impl Parameters for In<CopyNode> {
    fn work(self) -> Result<Work> {
        match call::is_runtime() {
            true => transfer(self.cast::<Runtime3d>().get()?.transfer()),
            false => transfer(self.cast::<Driver3d>().get()?.transfer()),
        }
    }
}

impl Parameters for In<Fill> {
    fn work(self) -> Result<Work> {
        transfer(self.get()?.transfer())
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct HostNode(Option<HostFunction>, usize);

impl Parameters for In<HostNode> {
    fn work(self) -> Result<Work> {
        let HostNode(function, argument) = self.get()?;
        Ok(Work::Host(function.ok_or(Code::INVALID_VALUE)?, argument))
    }
}

impl Parameters for Handle<Graph> {
    fn work(self) -> Result<Work> {
        Ok(Work::Graph(self.get()?.steps()?.into()))
    }
}

/// `CUDA_MEM_ALLOC_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
struct AllocationNode {
    kinds: [u32; 2],
    location: Location,
    other_properties: [u64; 9],
    grants: [usize; 2],
    bytes: usize,
    address: usize,
}

impl Parameters for Out<AllocationNode> {
    fn work(self) -> Result<Work> {
        let node = self.get()?;
        require(node.bytes != 0).and(node.location.device())?;
        let block = memory::allocate(&Context::current()?, Kind::OfGraph, node.bytes, 0)?;
        self.set(AllocationNode { address: block.address, ..node }).map(|()| Work::Allocate(block))
    }
}

fn free(address: usize) -> Result<Work> {
    memory::claim(address, |kind| matches!(kind, Kind::OfGraph)).map(Work::Free)
}

/// `CUgraphNodeParams`, which has a type and then that type's parameters at byte 16.
#[derive(Clone, Copy)]
struct AnyNode;

impl Parameters for Out<AnyNode> {
    fn work(self) -> Result<Work> {
        let own = self.after(16).to_in();
        match self.cast::<u32>().get()? {
            0 => own.cast::<KernelNode>().work(),
            1 => self.after(32).to_in().cast::<CopyNode>().work(),
            2 => own.cast::<Fill>().work(),
            3 => own.cast::<HostNode>().work(),
            4 => own.cast::<Handle<Graph>>().get()?.work(),
            5 => Ok(Work::Nothing),
            6 => own.cast::<Handle<Event>>().get()?.get().map(Work::Wait),
            7 => own.cast::<Handle<Event>>().get()?.get().map(Work::Record),
            10 => self.after(16).cast::<AllocationNode>().work(),
            11 => free(own.cast().get()?),
            _ => Err(process::lacks("conditional nodes, and nodes for semaphores or batches")),
        }
    }
}

fn add(
    made: Out<usize>,
    graph: Handle<Graph>,
    after: In<usize>,
    count: usize,
    work: Result<Work>,
) -> Result {
    made.make(|| graph.get()?.add(&after.list(count)?, Task::new(work?)))
}

/// A kernel's attributes stay when its parameters change.
fn replace(task: &mut Task, mut work: Work) -> Result {
    if let (Work::Kernel(old), Work::Kernel(new)) = (&task.work, &mut work) {
        let shape = &mut Arc::make_mut(new).shape;
        (shape.cooperative, shape.cluster) =
            (old.shape.cooperative, shape.cluster.or(old.shape.cluster));
        launch::check(&new.kernel, new.shape).map_err(|it| it.0)?;
    }
    task.replace(Task::new(work))
}

fn set(node: usize, work: Result<Work>) -> Result {
    Graph::with_node(node, |node| replace(&mut node.task, work?))?
}

fn set_in(instance: Handle<Instance>, node: usize, work: Result<Work>) -> Result {
    instance.get()?.with_step(node, |step| replace(&mut step.task, work?))
}

fn work_of(node: usize) -> Result<Work> {
    Graph::with_node(node, |node| node.task.work.clone())
}

fn launch_of(node: usize) -> Result<Arc<Launch>> {
    if let Work::Kernel(launch) = work_of(node)? { Ok(launch) } else { Err(Code::INVALID_VALUE) }
}

fn linear(to: usize, from: usize, bytes: usize, way: Direction) -> Result<Work> {
    transfer(copies::linear(to, from, bytes, way.claims()?))
}

type Made = Out<usize>;
type After = In<usize>;

calls!(
    #[also(cuGraphAddKernelNode, cudaGraphAddKernelNode)]
    fn cuGraphAddKernelNode_v2(
        made: Made,
        graph: Handle<Graph>,
        after: After,
        count: usize,
        it: In<KernelNode>,
    ) {
        add(made, graph, after, count, it.work())
    }
    #[also(cudaGraphAddMemcpyNode)]
    fn cuGraphAddMemcpyNode(
        made: Made,
        graph: Handle<Graph>,
        after: After,
        count: usize,
        it: In<CopyNode>,
    ) {
        add(made, graph, after, count, it.work())
    }
    fn cudaGraphAddMemcpyNode1D(
        made: Made,
        graph: Handle<Graph>,
        after: After,
        count: usize,
        to: usize,
        from: usize,
        bytes: usize,
        way: Direction,
    ) {
        add(made, graph, after, count, linear(to, from, bytes, way))
    }
    fn cudaGraphAddMemcpyNodeToSymbol(
        made: Made,
        graph: Handle<Graph>,
        after: After,
        count: usize,
        to: usize,
        from: usize,
        bytes: usize,
        offset: usize,
        way: Direction,
    ) {
        add(made, graph, after, count, transfer(copies::to_symbol(to, from, bytes, offset, way)))
    }
    fn cudaGraphAddMemcpyNodeFromSymbol(
        made: Made,
        graph: Handle<Graph>,
        after: After,
        count: usize,
        to: usize,
        from: usize,
        bytes: usize,
        offset: usize,
        way: Direction,
    ) {
        add(made, graph, after, count, transfer(copies::from_symbol(to, from, bytes, offset, way)))
    }
    #[also(cudaGraphAddMemsetNode)]
    fn cuGraphAddMemsetNode(
        made: Made,
        graph: Handle<Graph>,
        after: After,
        count: usize,
        it: In<Fill>,
    ) {
        add(made, graph, after, count, it.work())
    }
    #[also(cudaGraphAddHostNode)]
    fn cuGraphAddHostNode(
        made: Made,
        graph: Handle<Graph>,
        after: After,
        count: usize,
        it: In<HostNode>,
    ) {
        add(made, graph, after, count, it.work())
    }
    #[also(cudaGraphAddChildGraphNode)]
    fn cuGraphAddChildGraphNode(
        made: Made,
        graph: Handle<Graph>,
        after: After,
        count: usize,
        it: Handle<Graph>,
    ) {
        add(made, graph, after, count, it.work())
    }
    #[also(cudaGraphAddEmptyNode)]
    fn cuGraphAddEmptyNode(made: Made, graph: Handle<Graph>, after: After, count: usize) {
        add(made, graph, after, count, Ok(Work::Nothing))
    }
    #[also(cudaGraphAddEventRecordNode)]
    fn cuGraphAddEventRecordNode(
        made: Made,
        graph: Handle<Graph>,
        after: After,
        count: usize,
        it: Handle<Event>,
    ) {
        add(made, graph, after, count, it.get().map(Work::Record))
    }
    #[also(cudaGraphAddEventWaitNode)]
    fn cuGraphAddEventWaitNode(
        made: Made,
        graph: Handle<Graph>,
        after: After,
        count: usize,
        it: Handle<Event>,
    ) {
        add(made, graph, after, count, it.get().map(Work::Wait))
    }
    #[also(cudaGraphAddMemAllocNode)]
    fn cuGraphAddMemAllocNode(
        made: Made,
        graph: Handle<Graph>,
        after: After,
        count: usize,
        it: Out<AllocationNode>,
    ) {
        add(made, graph, after, count, it.work())
    }
    #[also(cudaGraphAddMemFreeNode)]
    fn cuGraphAddMemFreeNode(
        made: Made,
        graph: Handle<Graph>,
        after: After,
        count: usize,
        address: usize,
    ) {
        add(made, graph, after, count, free(address))
    }
    #[also(cudaGraphAddNode_12)]
    fn cuGraphAddNode(
        made: Made,
        graph: Handle<Graph>,
        after: After,
        count: usize,
        it: Out<AnyNode>,
    ) {
        add(made, graph, after, count, it.work())
    }
    #[also(cudaGraphAddNode, cudaGraphAddNode_v2)]
    fn cuGraphAddNode_v2(
        made: Made,
        graph: Handle<Graph>,
        after: After,
        _data: usize,
        count: usize,
        it: Out<AnyNode>,
    ) {
        add(made, graph, after, count, it.work())
    }
    #[also(cudaGraphDestroyNode)]
    fn cuGraphDestroyNode(node: usize) {
        Graph::remove(node)
    }
    #[also(cudaGraphNodeGetType)]
    fn cuGraphNodeGetType(node: usize, kind: Out<u32>) {
        kind.set(work_of(node)?.node_type())
    }
    #[also(cuGraphKernelNodeGetParams, cudaGraphKernelNodeGetParams)]
    fn cuGraphKernelNodeGetParams_v2(node: usize, it: Out<KernelNode>) {
        let launch = launch_of(node)?;
        let start = launch.parameters.as_ptr() as usize;
        let pointers: Vec<_> =
            launch.kernel.function()?.parameters().map(|it| start + it.start).collect();
        let kernel = if call::is_runtime() {
            launch.handle
        } else {
            crate::machine::kernel::Kernel::resolve(launch.handle)?
        };
        let (shape, arguments) = (launch.shape, In::of(&pointers).cast());
        Graph::with_node(node, |node| node.told = pointers)?;
        let (blocks, threads, shared_bytes) =
            (Size(shape.blocks), Size(shape.threads), shape.shared_bytes as u32);
        it.set(KernelNode { kernel, blocks, threads, shared_bytes, arguments, extra: In::NULL })
    }
    #[also(cudaGraphHostNodeGetParams)]
    fn cuGraphHostNodeGetParams(node: usize, it: Out<HostNode>) {
        let Work::Host(function, argument) = work_of(node)? else {
            return Err(Code::INVALID_VALUE);
        };
        it.set(HostNode(Some(function), argument))
    }
    #[also(cudaGraphKernelNodeSetAttribute)]
    fn cuGraphKernelNodeSetAttribute(node: usize, attribute: u32, value: In<[u32; 16]>) {
        let mut launch = Arc::unwrap_or_clone(launch_of(node)?);
        launches::apply(&mut launch.shape, attribute, value.get()?)?;
        launch.shape = launch::check(&launch.kernel, launch.shape).map_err(|it| it.0)?;
        Graph::with_node(node, |node| node.task.work = Work::Kernel(launch.into()))
    }
    #[also(cuGraphKernelNodeSetParams, cudaGraphKernelNodeSetParams)]
    fn cuGraphKernelNodeSetParams_v2(node: usize, it: In<KernelNode>) {
        set(node, it.work())
    }
    #[also(cudaGraphMemcpyNodeSetParams)]
    fn cuGraphMemcpyNodeSetParams(node: usize, it: In<CopyNode>) {
        set(node, it.work())
    }
    fn cudaGraphMemcpyNodeSetParams1D(
        node: usize,
        to: usize,
        from: usize,
        bytes: usize,
        way: Direction,
    ) {
        set(node, linear(to, from, bytes, way))
    }
    #[also(cudaGraphMemsetNodeSetParams)]
    fn cuGraphMemsetNodeSetParams(node: usize, it: In<Fill>) {
        set(node, it.work())
    }
    #[also(cudaGraphHostNodeSetParams)]
    fn cuGraphHostNodeSetParams(node: usize, it: In<HostNode>) {
        set(node, it.work())
    }
    #[also(cudaGraphNodeSetParams)]
    fn cuGraphNodeSetParams(node: usize, it: Out<AnyNode>) {
        set(node, it.work())
    }
    #[also(cuGraphExecKernelNodeSetParams, cudaGraphExecKernelNodeSetParams)]
    fn cuGraphExecKernelNodeSetParams_v2(
        instance: Handle<Instance>,
        node: usize,
        it: In<KernelNode>,
    ) {
        set_in(instance, node, it.work())
    }
    #[also(cudaGraphExecMemcpyNodeSetParams)]
    fn cuGraphExecMemcpyNodeSetParams(instance: Handle<Instance>, node: usize, it: In<CopyNode>) {
        set_in(instance, node, it.work())
    }
    fn cudaGraphExecMemcpyNodeSetParams1D(
        instance: Handle<Instance>,
        node: usize,
        to: usize,
        from: usize,
        bytes: usize,
        way: Direction,
    ) {
        set_in(instance, node, linear(to, from, bytes, way))
    }
    #[also(cudaGraphExecMemsetNodeSetParams)]
    fn cuGraphExecMemsetNodeSetParams(instance: Handle<Instance>, node: usize, it: In<Fill>) {
        set_in(instance, node, it.work())
    }
    #[also(cudaGraphExecHostNodeSetParams)]
    fn cuGraphExecHostNodeSetParams(instance: Handle<Instance>, node: usize, it: In<HostNode>) {
        set_in(instance, node, it.work())
    }
    #[also(cudaGraphExecChildGraphNodeSetParams)]
    fn cuGraphExecChildGraphNodeSetParams(
        instance: Handle<Instance>,
        node: usize,
        it: Handle<Graph>,
    ) {
        set_in(instance, node, it.work())
    }
    #[also(cudaGraphExecNodeSetParams)]
    fn cuGraphExecNodeSetParams(instance: Handle<Instance>, node: usize, it: Out<AnyNode>) {
        set_in(instance, node, it.work())
    }
    #[also(cudaGraphNodeSetEnabled)]
    fn cuGraphNodeSetEnabled(instance: Handle<Instance>, node: usize, is_enabled: u32) {
        instance.get()?.with_step(node, |step| {
            require(step.task.work.node_type() <= 2).map(|()| step.is_enabled = is_enabled != 0)
        })
    }
    #[also(cudaGraphNodeGetEnabled)]
    fn cuGraphNodeGetEnabled(instance: Handle<Instance>, node: usize, is_enabled: Out<u32>) {
        is_enabled.set(instance.get()?.with_step(node, |step| Ok(step.is_enabled.into()))?)
    }
);
