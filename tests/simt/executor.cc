#include "tests/simt/executor.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/context/detail/fcontext.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <numeric>
#include <random>
#include <vector>

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#include <sanitizer/common_interface_defs.h>
#endif

namespace ropewalk::simt {
namespace {

namespace context = boost::context::detail;

constexpr size_t kStackBytes = 128 << 10;

enum class State { kReady, kAtInstruction, kAtBarrier, kDone };

struct Copy {
  void* to;
  const void* from;
  size_t bytes;
  int64_t group;
};

struct Fiber {
  boost::context::stack_context stack =
      boost::context::protected_fixedsize_stack(kStackBytes).allocate();
  context::fcontext_t resume = nullptr;
  State state = State::kDone;
  int barrier_line = 0;
  WarpInstruction instruction = nullptr;
  void* operands = nullptr;
  std::vector<Copy> copies;
  int64_t open_group = 0;
};

struct Machine {
  std::vector<Fiber> fibers;
  Fiber* running = nullptr;
  context::fcontext_t scheduler = nullptr;
  const void* scheduler_stack = nullptr;
  size_t scheduler_stack_bytes = 0;
  const std::function<void()>* kernel = nullptr;
  std::string error;
  size_t shared_bytes = 0;
  alignas(16) std::byte shared[2 * kMaxSharedBytes];
} machine;

// AddressSanitizer must be told of each change of stack.
#if defined(__SANITIZE_ADDRESS__)
void Leaving(void** fake_stack, const void* to, size_t bytes) {
  __sanitizer_start_switch_fiber(fake_stack, to, bytes);
}
void Arrived(void* fake_stack, const void** from, size_t* bytes) {
  __sanitizer_finish_switch_fiber(fake_stack, from, bytes);
}
void Reusing(const void* frames, size_t bytes) { ASAN_UNPOISON_MEMORY_REGION(frames, bytes); }
#else
void Leaving(void**, const void*, size_t) {}
void Arrived(void*, const void**, size_t*) {}
void Reusing(const void*, size_t) {}
#endif

void Suspend(State state) {
  machine.running->state = state;
  void* fake_stack = nullptr;
  Leaving(state == State::kDone ? nullptr : &fake_stack, machine.scheduler_stack,
          machine.scheduler_stack_bytes);
  machine.scheduler = context::jump_fcontext(machine.scheduler, nullptr).fctx;
  Arrived(fake_stack, &machine.scheduler_stack, &machine.scheduler_stack_bytes);
}

void Enter(context::transfer_t from) {
  machine.scheduler = from.fctx;
  Arrived(nullptr, &machine.scheduler_stack, &machine.scheduler_stack_bytes);
  (*machine.kernel)();
  if (!machine.running->copies.empty()) Trap("a thread ended with a copy that it never waited for");
  Suspend(State::kDone);
}

void Resume(int thread) {
  Fiber& fiber = machine.fibers[thread];
  machine.running = &fiber;
  threadIdx = dim3(thread, 0, 0);
  void* fake_stack = nullptr;
  Leaving(&fake_stack, static_cast<char*>(fiber.stack.sp) - fiber.stack.size, fiber.stack.size);
  fiber.resume = context::jump_fcontext(fiber.resume, nullptr).fctx;
  Arrived(fake_stack, nullptr, nullptr);
}

// Runs a warp until each lane has ended or reached a barrier.
void RunWarp(int warp, std::minstd_rand& random) {
  const std::span lanes = std::span(machine.fibers).subspan(warp * kWarpSize, kWarpSize);
  while (true) {
    // An odd stride visits every lane.
    const auto order = static_cast<uint32_t>(random());
    for (uint32_t i = 0; i < kWarpSize && machine.error.empty(); ++i) {
      const uint32_t lane = (order + i * (order >> 5 | 1)) % kWarpSize;
      if (lanes[lane].state == State::kReady) Resume(warp * kWarpSize + lane);
    }
    const auto waiting = std::ranges::find(lanes, State::kAtInstruction, &Fiber::state);
    if (waiting == lanes.end() || !machine.error.empty()) return;
    void* operands[kWarpSize];
    for (int lane = 0; lane < kWarpSize; ++lane) {
      if (lanes[lane].state != State::kAtInstruction ||
          lanes[lane].instruction != waiting->instruction) {
        machine.error =
            fmt::format("lane {} of warp {} missed a warp-wide instruction", lane, warp);
        return;
      }
      operands[lane] = lanes[lane].operands;
      lanes[lane].state = State::kReady;
    }
    waiting->instruction(operands);
  }
}

void RunBlock(std::minstd_rand& random) {
  const std::span threads = std::span(machine.fibers).first(blockDim.x);
  for (Fiber& fiber : threads) {
    if (char* frames = static_cast<char*>(fiber.resume)) {
      Reusing(frames, static_cast<char*>(fiber.stack.sp) - frames);
    }
    fiber.resume = context::make_fcontext(fiber.stack.sp, kStackBytes, Enter);
    fiber.copies.clear();
  }
  std::memset(machine.shared, kPoison, machine.shared_bytes);
  std::vector<int> warps(threads.size() / kWarpSize);
  std::iota(warps.begin(), warps.end(), 0);
  do {
    for (Fiber& fiber : threads) fiber.state = State::kReady;
    std::ranges::shuffle(warps, random);
    for (const int warp : warps) RunWarp(warp, random);
    const auto differs = std::ranges::find_if(threads, [&](const Fiber& fiber) {
      return fiber.state != threads[0].state ||
             (fiber.state == State::kAtBarrier && fiber.barrier_line != threads[0].barrier_line);
    });
    if (differs != threads.end() && machine.error.empty()) {
      machine.error = fmt::format("divergent barrier: threads 0 and {} did not reach the same one",
                                  differs - threads.begin());
    }
  } while (machine.error.empty() && threads[0].state != State::kDone);
}

}  // namespace

std::string RunGrid(const cudaLaunchConfig_t& config, const std::function<void()>& kernel,
                    uint32_t seed) {
  gridDim = config.gridDim;
  blockDim = config.blockDim;
  machine.kernel = &kernel;
  machine.shared_bytes = config.dynamicSmemBytes;
  machine.error.clear();
  machine.fibers.resize(std::max<size_t>(machine.fibers.size(), blockDim.x));
  constexpr size_t kGuardBytes = 4096;
  const std::span guard(machine.shared + machine.shared_bytes, kGuardBytes);
  std::ranges::fill(guard, std::byte{kPoison});

  std::minstd_rand random(seed);
  std::vector<uint32_t> blocks(size_t{gridDim.x} * gridDim.y * gridDim.z);
  std::iota(blocks.begin(), blocks.end(), 0);
  std::ranges::shuffle(blocks, random);
  for (const uint32_t block : blocks) {
    blockIdx =
        dim3(block % gridDim.x, block / gridDim.x % gridDim.y, block / gridDim.x / gridDim.y);
    RunBlock(random);
    if (!machine.error.empty()) {
      return fmt::format("block ({}, {}, {}): {}", blockIdx.x, blockIdx.y, blockIdx.z,
                         machine.error);
    }
  }
  if (std::ranges::count(guard, std::byte{kPoison}) != kGuardBytes)
    return "a write past shared memory";
  return {};
}

void Trap(const char* message) {
  machine.error = fmt::format("thread {}: {}", threadIdx.x, message);
  Suspend(State::kDone);
  std::abort();
}

void ExecuteTogether(WarpInstruction instruction, void* operands) {
  machine.running->instruction = instruction;
  machine.running->operands = operands;
  Suspend(State::kAtInstruction);
}

void* SharedMemory(size_t bytes) {
  if (bytes > machine.shared_bytes)
    Trap("the kernel uses more shared memory than its launch gave it");
  return machine.shared;
}

bool IsShared(const void* address, size_t bytes) {
  const auto* first = static_cast<const std::byte*>(address);
  return first >= machine.shared && first + bytes <= machine.shared + machine.shared_bytes;
}

void DeferCopy(void* to, const void* from, size_t bytes) {
  std::memset(to, kPoison, bytes);
  machine.running->copies.push_back({to, from, bytes, machine.running->open_group});
}

void CloseCopyGroup() { ++machine.running->open_group; }

void FinishCopyGroups(int pending) {
  std::erase_if(machine.running->copies, [&](const Copy& copy) {
    const bool due = copy.group < machine.running->open_group - pending;
    if (due) std::memcpy(copy.to, copy.from, copy.bytes);
    return due;
  });
}

void FinishCopies() {
  CloseCopyGroup();
  FinishCopyGroups(0);
}

}  // namespace ropewalk::simt

void __syncthreads(int line) {  // NOLINT(bugprone-reserved-identifier)
  ropewalk::simt::machine.running->barrier_line = line;
  ropewalk::simt::Suspend(ropewalk::simt::State::kAtBarrier);
}
