// The calls that differ in CUDA 12's runtime. It is built with that release's headers, and prints the
// same on a GPU.
#include <cstdio>
#include <cuda_runtime_api.h>

int main() {
    cudaDeviceProp it;
    cudaGetDeviceProperties(&it, 0);
    printf("%d %d %zu %d %d\n", it.major, it.multiProcessorCount, it.sharedMemPerBlockOptin, it.maxTexture1DLinear, it.clusterLaunch);
    void* managed;
    int device = -9;
    cudaMallocManaged(&managed, 4);
    cudaMemPrefetchAsync(managed, 4, cudaCpuDeviceId, 0);
    cudaMemAdvise(managed, 4, cudaMemAdviseSetPreferredLocation, 0);
    cudaMemRangeGetAttribute(&device, 4, cudaMemRangeAttributePreferredLocation, managed, 4);
    cudaGraph_t graph;
    cudaGraphNode_t nodes[2];
    size_t edges;
    cudaGraphCreate(&graph, 0);
    for (auto& node : nodes) cudaGraphAddEmptyNode(&node, graph, nullptr, 0);
    cudaGraphAddDependencies(graph, nodes, nodes + 1, 1);
    cudaGraphGetEdges(graph, nullptr, nullptr, &edges);
    cudaFree(managed);
    printf("%d %zu %d\n", device, edges, cudaGetLastError());
}
