#include "kernels/cuda/queue.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace ropewalk::cuda {
namespace {

constexpr size_t kFirstStagingBytes = 4 << 20;
constexpr size_t kLeastStagedBytes = 256;
constexpr size_t kMaxGraphs = 128;

}  // namespace

Status ToStatus(cudaError_t error, const char* doing) {
  if (error == cudaSuccess) return OkStatus();
  const std::string message = fmt::format("CUDA failed to {}: {} ({})", doing,
                                          cudaGetErrorString(error), cudaGetErrorName(error));
  return error == cudaErrorMemoryAllocation ? ResourceExhausted("{}", message)
                                            : Internal("{}", message);
}

StatusOr<std::shared_ptr<Queue>> Queue::Open(int device) {
  std::shared_ptr<Queue> queue(new Queue(device));
  RW_RETURN_IF_ERROR(queue->Bind());
  queue->Check(cudaStreamCreateWithFlags(&queue->stream_, cudaStreamNonBlocking),
               "create a stream");
  queue->Check(cudaEventCreateWithFlags(&queue->finished_, cudaEventDisableTiming),
               "create an event");
  queue->AddStaging(kFirstStagingBytes);
  RW_RETURN_IF_ERROR(queue->status_);
  return queue;
}

Queue::~Queue() {
  Bind().IgnoreError();
  for (const Graph& graph : graphs_) cudaGraphExecDestroy(graph.executable);
  FreeStaging(0);
  if (finished_ != nullptr) cudaEventDestroy(finished_);
  if (stream_ != nullptr) cudaStreamDestroy(stream_);
}

Status Queue::Bind() const { return ToStatus(cudaSetDevice(device_), "select the device"); }

void Queue::AddStaging(size_t size) {
  status_.Update(Bind());
  Staging& staging = staging_.emplace_back(Staging{.size = size});
  Check(cudaMallocHost(reinterpret_cast<void**>(&staging.host), size), "allocate pinned memory");
  Check(cudaMalloc(reinterpret_cast<void**>(&staging.device), size), "allocate a step's inputs");
}

void Queue::FreeStaging(size_t keep) {
  for (; staging_.size() > keep; staging_.erase(staging_.begin())) {
    cudaFreeHost(staging_.front().host);
    cudaFree(staging_.front().device);
  }
}

const void* Queue::StageBytes(std::span<const std::byte> bytes) {
  // Rounded up, so that later addresses, and with them the graph, survive a page table's growth.
  const size_t room = std::bit_ceil(std::max(bytes.size(), kLeastStagedBytes));
  if (status_.ok() && staging_.back().used + room > staging_.back().size) {
    AddStaging(2 * (staging_.back().size + room));
  }
  if (!status_.ok()) return nullptr;
  Staging& staging = staging_.back();
  std::ranges::copy(bytes, staging.host + staging.used);
  return staging.device + std::exchange(staging.used, staging.used + room);
}

void Queue::Launch(const KernelLaunch& launch) {
  if (!launch.empty()) launches_.push_back(launch);
}

void Queue::StartEach() {
  for (const KernelLaunch& launch : launches_) {
    if (status_.ok()) Check(launch.Start(stream_), "start a kernel");
  }
}

cudaGraphExec_t Queue::FindOrCaptureGraph() {
  if (const auto found = std::ranges::find(graphs_, launches_, &Graph::launches);
      found != graphs_.end()) {
    graphs_.splice(graphs_.begin(), graphs_, found);
    return found->executable;
  }
  // A capture costs more than a step, so it waits until the same list comes twice running.
  if (last_miss_ != launches_) {
    last_miss_ = launches_;
    return nullptr;
  }
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  Check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal), "begin a capture");
  StartEach();
  Check(cudaStreamEndCapture(stream_, &graph), "end a capture");
  if (status_.ok()) Check(cudaGraphInstantiateWithFlags(&executable, graph, 0), "build a graph");
  if (graph != nullptr) cudaGraphDestroy(graph);
  if (!status_.ok()) return nullptr;
  if (graphs_.size() == kMaxGraphs) {
    cudaGraphExecDestroy(graphs_.back().executable);
    graphs_.pop_back();
  }
  graphs_.push_front({launches_, executable});
  return executable;
}

void Queue::Flush(const void* from, std::span<std::byte> to) {
  status_.Update(Bind());
  for (Staging& staging : staging_) {
    const size_t used = std::exchange(staging.used, 0);
    if (used == 0 || !status_.ok()) continue;
    Check(cudaMemcpyAsync(staging.device, staging.host, used, cudaMemcpyHostToDevice, stream_),
          "upload a step's inputs");
  }
  const bool use_graph = std::exchange(repeats_, false) && !launches_.empty() && status_.ok();
  if (cudaGraphExec_t graph = use_graph ? FindOrCaptureGraph() : nullptr) {
    Check(cudaGraphLaunch(graph, stream_), "replay a graph");
  } else {
    StartEach();
  }
  launches_.clear();
  if (!status_.ok()) return;
  if (!to.empty()) {
    Check(cudaMemcpyAsync(to.data(), from, to.size(), cudaMemcpyDeviceToHost, stream_),
          "download a step's results");
  }
  Check(cudaEventRecord(finished_, stream_), "record an event");
  Check(cudaEventSynchronize(finished_), "run a step");
  FreeStaging(1);
}

}  // namespace ropewalk::cuda
