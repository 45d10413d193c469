// Times each kernel of a model's steps on the first GPU. It prints a line of JSON for each figure,
// from which tables.py makes tables.
#include <cuda_profiler_api.h>

#include <algorithm>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <regex>

#include "base/command_line.h"
#include "bench/gpu/steps.h"
#include "kernels/cuda/cuda_backend.h"
#include "runtime/check/checked_device.h"
#include "runtime/models/model.h"

namespace ropewalk {
namespace {

using kernels::cuda::KernelLaunch;

struct Arguments {
  std::string model;
  std::string steps = ".*";
  std::string kernels = ".*";
  bool check = false;
  bool small = false;
};

void Print(const nlohmann::ordered_json& row) {
  fmt::print("{}\n", row.dump());
  std::fflush(stdout);
}

void Print(std::string_view step, std::string_view kernel, size_t launches, const Timing& timing) {
  Print({{"step", step},
         {"kernel", kernel},
         {"launches", launches},
         {"seconds", timing.seconds},
         {"bytes", timing.bytes},
         {"operations", timing.operations}});
}

std::vector<StepShape> StepsFor(bool small) {
  const int prompt = small ? 72 : 512;
  const int far = small ? 300 : 32000;
  const int depth = small ? 20 : 512;
  return {
      {"decode 1", 1, 1, depth},
      {"decode 16", 16, 1, depth},
      {"decode 64", 64, 1, depth},
      {fmt::format("prefill {}", prompt), 1, prompt},
      {fmt::format("decode 1 at {}", far), 1, 1, far},
      {fmt::format("4 drafts at {}", far), 1, 5, far},
      {"top-p", 1, 1, depth, {.temperature = 0.8F, .top_p = 0.9F}},
      {"top-k", 1, 1, depth, {.temperature = 0.8F, .top_k = 40}},
  };
}

std::string NameOf(const KernelLaunch& launch) {
  const kernels::cuda::KernelLabel& label = launch.label();
  std::string name = label.kernel;
  if (label.type) name += fmt::format(" {}", Info(*label.type).name);
  if (label.tokens > 0) name += fmt::format(" {}x{}", label.tokens, label.columns);
  if (label.rows > 0) name += fmt::format("x{}", label.rows);
  return name;
}

// All layers' launches of one kernel and shape are timed together, so that they read each layer's
// weights and cache as the step does.
Status TimeStep(StepRecorder& recorder, GpuTimer& timer, const StepShape& shape,
                const std::regex& wanted) {
  RW_ASSIGN_OR_RETURN(const std::vector<KernelLaunch> launches, recorder.Record(shape));
  const bool only_sampling = shape.sampling.temperature > 0;
  if (!only_sampling) {
    RW_ASSIGN_OR_RETURN(const double seconds, timer.Seconds(launches));
    Print(shape.name, "whole step", launches.size(), {seconds});
  }
  std::vector<std::string> names;
  std::ranges::transform(launches, std::back_inserter(names), NameOf);
  for (size_t first = only_sampling ? names.size() - 1 : 0; first < names.size(); ++first) {
    const std::string& name = names[first];
    if (&*std::ranges::find(names, name) != &name || !std::regex_match(name, wanted)) continue;
    std::vector<KernelLaunch> group;
    Timing timing;
    for (size_t i = first; i < names.size(); ++i) {
      if (names[i] != name) continue;
      const Timing cost = recorder.Cost(shape, group.emplace_back(launches[i]));
      timing.bytes += cost.bytes;
      timing.operations += cost.operations;
    }
    // The step up to there makes their inputs, which earlier timings have spoiled.
    RW_RETURN_IF_ERROR(timer.Run(std::span(launches).first(first)));
    cudaProfilerStart();
    RW_RETURN_IF_ERROR(timer.Run(std::span(group).first(1)));
    cudaProfilerStop();
    RW_ASSIGN_OR_RETURN(timing.seconds, timer.Seconds(group));
    Print(shape.name, name, group.size(), timing);
  }
  return OkStatus();
}

Status CheckAllKernels() {
  RW_ASSIGN_OR_RETURN(const auto backend, kernels::cuda::MakeBackend({}));
  RW_ASSIGN_OR_RETURN(const auto findings,
                      check::CheckKernels(*backend, check::KernelUse::Everything()));
  return check::Verdict(backend->info().device, findings);
}

StatusOr<std::regex> Pattern(std::string_view flag, const std::string& text) try {
  return std::regex(text);
} catch (const std::regex_error& error) {
  return InvalidArgument("{} is no regular expression: {}", flag, error.what());
}

Status Measure(const Arguments& arguments) {
  RW_ASSIGN_OR_RETURN(const std::regex wanted_steps, Pattern("--steps", arguments.steps));
  RW_ASSIGN_OR_RETURN(const std::regex wanted_kernels, Pattern("--kernels", arguments.kernels));
  std::vector<StepShape> steps = StepsFor(arguments.small);
  std::erase_if(steps, [&](const StepShape& s) { return !std::regex_match(s.name, wanted_steps); });
  if (steps.empty()) return InvalidArgument("--steps matches the whole name of no step");
  if (arguments.check) RW_RETURN_IF_ERROR(CheckAllKernels());

  RW_ASSIGN_OR_RETURN(const auto checkpoint, models::OpenCheckpoint(arguments.model));
  RW_ASSIGN_OR_RETURN(const auto recorder, StepRecorder::Load(*checkpoint, steps));
  Print({{"card", recorder->backend().info().name}});
  RW_ASSIGN_OR_RETURN(const auto timer, GpuTimer::Open(recorder->backend(), arguments.small ? 1 : 5,
                                                       arguments.small ? 1 << 20 : 512 << 20));
  RW_ASSIGN_OR_RETURN(const Timing copy, timer->Copy());
  Print("ceiling", "copy", 1, copy);
  // Without cuBLAS there are still times to be had.
  if (const StatusOr<Timing> cublas = timer->Cublas(arguments.small ? 64 : 8192); cublas.ok()) {
    Print("ceiling", "cuBLAS f16", 1, *cublas);
  } else {
    fmt::print(stderr, "{}\n", Message(cublas.status()));
  }
  for (const StepShape& step : steps) {
    RW_RETURN_IF_ERROR(WithContext(TimeStep(*recorder, *timer, step, wanted_kernels), step.name));
  }
  return OkStatus();
}

}  // namespace
}  // namespace ropewalk

int main(int argc, char** argv) {
  ropewalk::Arguments arguments;
  const ropewalk::Command time = {
      "time",
      "Time each kernel of a model's steps",
      {{"MODEL", &arguments.model, "A GGUF file or a Hugging Face folder", /*required=*/true},
       {"--steps", &arguments.steps, "Only the steps whose names match this expression"},
       {"--kernels", &arguments.kernels, "Only the kernels whose names match this expression"},
       {"--check", &arguments.check, "First compare every kernel with the CPU's"},
       {"--small", &arguments.small, "Short steps and one repeat, for the simulator"}},
      [&] { return ropewalk::Measure(arguments); }};
  return ropewalk::RunCommandLine({time}, argc, argv);
}
