// Projects a model's steps onto more cores than this machine has. The work is cut up as it would be
// for that many threads, and each task is timed on one. Usage: scaling MODEL
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <queue>
#include <vector>

#include "kernels/thread_pool.h"
#include "runtime/engine/loader.h"

namespace ropewalk {
namespace {

using engine::Batch;

// Assumed, not measured: to start a loop and see it end, a few cache lines pass through each core.
constexpr double kBarrierSeconds = 1e-6;
constexpr double kBarrierSecondsPerThread = 0.15e-6;
constexpr int kRounds = 2;

struct Work {
  const char* name;
  int streams, tokens, offset;
};
constexpr Work kWork[] = {{"Prefill of 512", 1, 512, 0},
                          {"16 streams at 512 positions", 16, 1, 512},
                          {"1 stream at 4,096 positions", 1, 1, 4096}};

// As ThreadPool hands tasks out: each thread takes its own run of them, and then the others'.
double LoopSeconds(std::span<const double> tasks, int threads) {
  std::vector<size_t> next(threads);
  const auto first_of = [&](int thread) { return tasks.size() * thread / threads; };
  using Turn = std::pair<double, int>;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> free;
  for (int thread = 0; thread < threads; ++thread) {
    next[thread] = first_of(thread);
    free.emplace(0, thread);
  }
  double end = 0;
  for (size_t left = tasks.size(); left > 0; --left) {
    const auto [time, thread] = free.top();
    free.pop();
    int share = thread;
    while (next[share] == first_of(share + 1)) share = (share + 1) % threads;
    const double done = time + tasks[next[share]++];
    free.emplace(done, thread);
    end = std::max(end, done);
  }
  return end;
}

struct Projection {
  double alone = 0;  // on one thread
  double serial = 0;
  double loops = 0;
  double uneven = 0;  // of the loops: threads wait for the last task
  double barriers = 0;

  double seconds() const { return serial + loops + barriers; }
};

Batch BatchOf(const Work& work, kv::KvCache& cache) {
  Batch batch;
  std::vector<engine::Sequence> sequences(work.streams);
  for (engine::Sequence& sequence : sequences) {
    sequence.tokens.resize(work.offset + work.tokens);
    std::iota(sequence.tokens.begin(), sequence.tokens.end(), 0);
    cache.Grow(sequence, sequence.size(), cache.pool().available());
    int spare_pages = cache.pool().available();
    cache.PlanStates(sequence, work.offset, sequence.size(), sequence.size(), spare_pages);
    batch.Add(sequence, work.offset, sequence.size());
    batch.output_rows.push_back(batch.rows() - 1);
  }
  for (engine::Sequence& sequence : sequences) cache.Release(sequence);
  return batch;
}

// Each task counts with its best time, since one that the machine held up would hold up its loop.
Projection Project(engine::ModelRunner& runner, const Batch& batch, int threads) {
  const std::shared_ptr<kernels::ThreadPool> pool = kernels::ThreadPool::Shared(threads);
  const std::vector<SampleTask> tasks(batch.output_rows.size());
  std::vector<SampleResult> results(tasks.size());
  std::vector<std::vector<double>> loops;
  Projection projection = {.serial = INFINITY};
  for (int round = 0; round < kRounds; ++round) {
    size_t loop = 0;
    double in_loops = 0;
    pool->TimeTasks([&](std::span<const double> seconds, double total) {
      if (loop == loops.size()) loops.emplace_back(seconds.begin(), seconds.end());
      std::ranges::transform(loops[loop], seconds, loops[loop].begin(), std::ranges::min);
      in_loops += total;
      ++loop;
    });
    const Clock::time_point start = Clock::now();
    runner.Sample(runner.Forward(batch), tasks, results);
    runner.backend().EndStep().IgnoreError();
    const std::chrono::duration<double> taken = Clock::now() - start;
    projection.serial = std::min(projection.serial, taken.count() - in_loops);
  }
  pool->TimeTasks(nullptr);
  projection.alone = projection.serial;
  for (const std::vector<double>& loop : loops) {
    const double work = std::reduce(loop.begin(), loop.end());
    const double seconds = LoopSeconds(loop, threads);
    projection.alone += work;
    projection.loops += seconds;
    projection.uneven += seconds - work / threads;
    projection.barriers += kBarrierSeconds + kBarrierSecondsPerThread * threads;
  }
  return projection;
}

Status Run(const char* path) {
  RW_ASSIGN_OR_RETURN(const auto checkpoint, models::OpenCheckpoint(path));
  fmt::print(
      "| Step | Threads | Projected, ms | Efficiency | Serial | Uneven tasks | Barriers |\n");
  fmt::print("|---|---|---|---|---|---|---|\n");
  for (const int threads : {16, 64}) {
    const engine::EngineOptions options = {
        .device = "cpu", .threads = threads, .max_context = 4608, .max_sequences = 4};
    RW_ASSIGN_OR_RETURN(const auto model, engine::LoadOnDevice(*checkpoint, options));
    for (const Work& work : kWork) {
      const Projection step = Project(*model.runner, BatchOf(work, *model.cache), threads);
      const double percent = 100 / step.seconds();
      fmt::print("| {} | {} | {:.1f} | {:.0f}% | {:.0f}% | {:.0f}% | {:.0f}% |\n", work.name,
                 threads, 1e3 * step.seconds(), percent * step.alone / threads,
                 percent * step.serial, percent * step.uneven, percent * step.barriers);
    }
  }
  return OkStatus();
}

}  // namespace
}  // namespace ropewalk

int main(int argc, char** argv) {
  const ropewalk::Status status =
      argc == 2 ? ropewalk::Run(argv[1]) : ropewalk::InvalidArgument("usage: scaling MODEL");
  if (!status.ok()) fmt::print(stderr, "{}\n", ropewalk::Message(status));
  return status.ok() ? 0 : 1;
}
