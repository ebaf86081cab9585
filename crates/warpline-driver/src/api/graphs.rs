//! Whole graphs: their edges, their capture and their instances.

use std::cell::RefCell;
use std::mem::ManuallyDrop;

use super::pointers::On;
use super::{Handle, In, Out, calls};
use crate::code::{Code, Result, require};
use crate::machine::capture::{self, RELAXED};
use crate::machine::graph::{Graph, Instance};
use crate::machine::stream::LEGACY;

/// `CUDA_GRAPH_INSTANTIATE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Instantiation {
    flags: u64,
    stream: usize,
    node: usize,
    result: u32,
}

/// `CUgraphExecUpdateResultInfo`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Update(u32, usize, usize);

/// Only the count is given if there is no list. Room that is left over is cleared, as is the data of edges.
fn list(lists: &[(Out<usize>, Vec<usize>)], data: Out<u64>, count: Out<usize>) -> Result {
    let length = lists[0].1.len();
    if lists[0].0.is_null() {
        return count.set(length);
    }
    let room = count.get()?;
    for (list, values) in lists {
        list.set_all(values.iter().copied().chain(std::iter::repeat(0)).take(room))?;
    }
    let _ = data.set_all(std::iter::repeat_n(0, room));
    count.set(room.min(length))
}

fn edges(graph: Handle<Graph>, ends: [Out<usize>; 2], data: Out<u64>, count: Out<usize>) -> Result {
    let edges = graph.get()?.edges();
    list(&[0, 1].map(|end| (ends[end], edges.iter().map(|edge| edge[end]).collect())), data, count)
}

/// The nodes at this end of the edges that a node is at the other end of.
fn neighbours(
    node: usize,
    end: usize,
    nodes: Out<usize>,
    data: Out<u64>,
    count: Out<usize>,
) -> Result {
    let edges = Graph::of(node)?.edges().into_iter().filter(|edge| edge[1 - end] == node);
    list(&[(nodes, edges.map(|edge| edge[end]).collect())], data, count)
}

fn set_edges(
    graph: Handle<Graph>,
    from: In<usize>,
    to: In<usize>,
    count: usize,
    is_wanted: bool,
) -> Result {
    let graph = graph.get()?;
    (0..count).try_for_each(|index| graph.set_edge(from.at(index)?, to.at(index)?, is_wanted))
}

thread_local! {
    /// What the program was last told that a capture's next node depends on.
    static TOLD: ManuallyDrop<RefCell<Vec<usize>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

fn tell_capture(
    stream: On,
    status: Out<u32>,
    [id, graph, after, count]: [Out<usize>; 4],
) -> Result {
    let stream = stream.get()?;
    let is_blocked =
        stream.handle == LEGACY && stream.partners().iter().any(|it| it.is_capturing());
    Code::CAPTURE_IMPLICIT.unless(!is_blocked)?;
    let Some(capturing) = stream.capturing.lock().clone() else { return status.set(0) };
    [id, graph].into_iter().for_each(|it| it.offer(capturing.capture.graph.handle));
    count.offer(capturing.after.len());
    if !after.is_null() {
        after.offer(capturing.after.as_ptr() as usize);
    }
    status.set(1 + u32::from(capturing.is_spoilt()))?;
    TOLD.with(|told| *told.borrow_mut() = capturing.after);
    Ok(())
}

fn set_dependencies(stream: On, nodes: In<usize>, count: usize, flags: u32) -> Result {
    let (stream, nodes) = (stream.get()?, nodes.list(count)?);
    let mut capturing = stream.capturing.lock();
    let after = &mut capturing.as_mut().ok_or(Code::ILLEGAL_STATE)?.after;
    require(flags <= 1)?;
    after.retain(|node| flags == 0 && !nodes.contains(node));
    after.extend(nodes);
    Ok(())
}

calls!(
    #[also(cudaGraphCreate)]
    fn cuGraphCreate(made: Out<usize>, flags: u32) {
        require(flags == 0).and_then(|()| made.make(|| Ok(Graph::create().handle)))
    }
    #[also(cudaGraphDestroy)]
    fn cuGraphDestroy(graph: usize) {
        Graph::destroy(graph)
    }
    #[also(cudaGraphClone)]
    fn cuGraphClone(made: Out<usize>, graph: Handle<Graph>) {
        made.make(|| Ok(graph.get()?.duplicate()))
    }
    #[also(cudaGraphNodeFindInClone)]
    fn cuGraphNodeFindInClone(found: Out<usize>, node: usize, clone: Handle<Graph>) {
        let own = clone.get()?.nodes.lock().iter().find(|it| it.1.original == node).map(|it| *it.0);
        found.set(own.ok_or(Code::INVALID_VALUE)?)
    }
    #[also(cudaGraphGetNodes)]
    fn cuGraphGetNodes(graph: Handle<Graph>, nodes: Out<usize>, count: Out<usize>) {
        let all = graph.get()?.nodes.lock().keys().copied().collect();
        list(&[(nodes, all)], Out::NULL, count)
    }
    #[also(cudaGraphGetRootNodes)]
    fn cuGraphGetRootNodes(graph: Handle<Graph>, nodes: Out<usize>, count: Out<usize>) {
        let roots = graph
            .get()?
            .nodes
            .lock()
            .iter()
            .filter(|it| it.1.after.is_empty())
            .map(|it| *it.0)
            .collect();
        list(&[(nodes, roots)], Out::NULL, count)
    }
    #[also(cudaGraphGetEdges_12)]
    fn cuGraphGetEdges(graph: Handle<Graph>, from: Out<usize>, to: Out<usize>, count: Out<usize>) {
        edges(graph, [from, to], Out::NULL, count)
    }
    #[also(cudaGraphGetEdges, cudaGraphGetEdges_v2)]
    fn cuGraphGetEdges_v2(
        graph: Handle<Graph>,
        from: Out<usize>,
        to: Out<usize>,
        data: Out<u64>,
        count: Out<usize>,
    ) {
        edges(graph, [from, to], data, count)
    }
    #[also(cudaGraphNodeGetDependencies_12)]
    fn cuGraphNodeGetDependencies(node: usize, nodes: Out<usize>, count: Out<usize>) {
        neighbours(node, 0, nodes, Out::NULL, count)
    }
    #[also(cudaGraphNodeGetDependencies, cudaGraphNodeGetDependencies_v2)]
    fn cuGraphNodeGetDependencies_v2(
        node: usize,
        nodes: Out<usize>,
        data: Out<u64>,
        count: Out<usize>,
    ) {
        neighbours(node, 0, nodes, data, count)
    }
    #[also(cudaGraphNodeGetDependentNodes_12)]
    fn cuGraphNodeGetDependentNodes(node: usize, nodes: Out<usize>, count: Out<usize>) {
        neighbours(node, 1, nodes, Out::NULL, count)
    }
    #[also(cudaGraphNodeGetDependentNodes, cudaGraphNodeGetDependentNodes_v2)]
    fn cuGraphNodeGetDependentNodes_v2(
        node: usize,
        nodes: Out<usize>,
        data: Out<u64>,
        count: Out<usize>,
    ) {
        neighbours(node, 1, nodes, data, count)
    }
    #[also(cudaGraphAddDependencies_12)]
    fn cuGraphAddDependencies(graph: Handle<Graph>, from: In<usize>, to: In<usize>, count: usize) {
        set_edges(graph, from, to, count, true)
    }
    #[also(cudaGraphAddDependencies, cudaGraphAddDependencies_v2)]
    fn cuGraphAddDependencies_v2(
        graph: Handle<Graph>,
        from: In<usize>,
        to: In<usize>,
        _data: usize,
        count: usize,
    ) {
        set_edges(graph, from, to, count, true)
    }
    #[also(cudaGraphRemoveDependencies_12)]
    fn cuGraphRemoveDependencies(
        graph: Handle<Graph>,
        from: In<usize>,
        to: In<usize>,
        count: usize,
    ) {
        set_edges(graph, from, to, count, false)
    }
    #[also(cudaGraphRemoveDependencies, cudaGraphRemoveDependencies_v2)]
    fn cuGraphRemoveDependencies_v2(
        graph: Handle<Graph>,
        from: In<usize>,
        to: In<usize>,
        _data: usize,
        count: usize,
    ) {
        set_edges(graph, from, to, count, false)
    }
    #[also(cudaGraphInstantiate, cudaGraphInstantiateWithFlags)]
    fn cuGraphInstantiateWithFlags(made: Out<usize>, graph: Handle<Graph>, flags: u64) {
        made.make(|| Instance::create(&*graph.get()?, flags))
    }
    #[also(cuGraphInstantiate_v2)]
    fn cuGraphInstantiate(made: Out<usize>, graph: Handle<Graph>) {
        made.make(|| Instance::create(&*graph.get()?, 0))
    }
    #[also(cudaGraphInstantiateWithParams)]
    fn cuGraphInstantiateWithParams(
        made: Out<usize>,
        graph: Handle<Graph>,
        how: Out<Instantiation>,
    ) {
        let outcome = made.make(|| Instance::create(&*graph.get()?, how.get()?.flags));
        how.set(Instantiation { node: 0, result: outcome.is_err().into(), ..how.get()? })
            .and(outcome)
    }
    #[also(cudaGraphExecGetFlags)]
    fn cuGraphExecGetFlags(instance: Handle<Instance>, flags: Out<u64>) {
        flags.set(instance.get()?.flags)
    }
    #[also(cudaGraphExecUpdate)]
    fn cuGraphExecUpdate_v2(instance: Handle<Instance>, graph: Handle<Graph>, update: Out<Update>) {
        let (result, node) = instance.get()?.update(&*graph.get()?).err().unwrap_or_default();
        update.set(Update(result, node, 0)).and(Code::UPDATE_FAILURE.unless(result == 0))
    }
    #[also(cudaGraphUpload)]
    fn cuGraphUpload(instance: Handle<Instance>, stream: On) {
        instance.get().and(stream.get()).map(drop)
    }
    #[also(cudaGraphLaunch)]
    fn cuGraphLaunch(instance: Handle<Instance>, stream: On) {
        instance.get()?.launch(&stream.get()?)
    }
    #[also(cudaGraphExecDestroy)]
    fn cuGraphExecDestroy(instance: Handle<Instance>) {
        instance.remove().map(drop)
    }
    #[also(cudaDeviceGraphMemTrim)]
    fn cuDeviceGraphMemTrim(device: i32) {
        crate::machine::device::checked(device).map(drop)
    }
    // What graphs use and have reserved, now and at most, is all the same here.
    #[also(cudaDeviceGetGraphMemAttribute)]
    fn cuDeviceGetGraphMemAttribute(device: i32, attribute: u32, bytes: Out<usize>) {
        use crate::machine::memory::{self, Kind};
        let device = crate::machine::device::checked(device)?;
        require(attribute < 4)?;
        let blocks = memory::all(|it| matches!(it.kind, Kind::OfGraph) && it.device() == device);
        bytes.set(blocks.iter().map(|block| block.bytes).sum())
    }
    #[also(cudaStreamBeginCapture)]
    fn cuStreamBeginCapture_v2(stream: On, mode: u32) {
        stream.get()?.begin_capture(mode, None)
    }
    #[also(cudaStreamBeginCaptureToGraph)]
    fn cuStreamBeginCaptureToGraph(
        stream: On,
        graph: Handle<Graph>,
        after: In<usize>,
        _data: usize,
        count: usize,
        mode: u32,
    ) {
        stream.get()?.begin_capture(mode, Some((graph.get()?, after.list(count)?)))
    }
    #[also(cudaStreamEndCapture)]
    fn cuStreamEndCapture(stream: On, graph: Out<usize>) {
        graph.offer(0);
        stream.get()?.end_capture().map(|handle| graph.offer(handle))
    }
    #[also(cudaThreadExchangeStreamCaptureMode)]
    fn cuThreadExchangeStreamCaptureMode(mode: Out<u32>) {
        require(mode.get()? <= RELAXED)?;
        mode.set(capture::MODE.replace(mode.get()?))
    }
    #[also(cudaStreamIsCapturing)]
    fn cuStreamIsCapturing(stream: On, status: Out<u32>) {
        tell_capture(stream, status, [Out::NULL; 4])
    }
    #[also(cudaStreamGetCaptureInfo_12)]
    fn cuStreamGetCaptureInfo(stream: On, status: Out<u32>, id: Out<usize>) {
        tell_capture(stream, status, [id, Out::NULL, Out::NULL, Out::NULL])
    }
    #[also(cudaStreamGetCaptureInfo_v2)]
    fn cuStreamGetCaptureInfo_v2(
        stream: On,
        status: Out<u32>,
        id: Out<usize>,
        graph: Out<usize>,
        after: Out<usize>,
        count: Out<usize>,
    ) {
        tell_capture(stream, status, [id, graph, after, count])
    }
    #[also(cudaStreamGetCaptureInfo, cudaStreamGetCaptureInfo_v3)]
    fn cuStreamGetCaptureInfo_v3(
        stream: On,
        status: Out<u32>,
        id: Out<usize>,
        graph: Out<usize>,
        after: Out<usize>,
        data: Out<usize>,
        count: Out<usize>,
    ) {
        data.offer(0);
        tell_capture(stream, status, [id, graph, after, count])
    }
    #[also(cudaStreamUpdateCaptureDependencies_12)]
    fn cuStreamUpdateCaptureDependencies(stream: On, nodes: In<usize>, count: usize, flags: u32) {
        set_dependencies(stream, nodes, count, flags)
    }
    #[also(cudaStreamUpdateCaptureDependencies, cudaStreamUpdateCaptureDependencies_v2)]
    fn cuStreamUpdateCaptureDependencies_v2(
        stream: On,
        nodes: In<usize>,
        _data: usize,
        count: usize,
        flags: u32,
    ) {
        set_dependencies(stream, nodes, count, flags)
    }
);
