#include "server/kserve/module_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "runtime/tensor/graph/executable.h"
#include "server/access/limits.h"
#include "server/kserve/tensors.h"
#include "server/tensor/tensor_host.h"

namespace ropewalk::server::kserve {
namespace {

std::string InputName(size_t index) { return fmt::format("INPUT{}", index); }
std::string OutputName(size_t index) { return fmt::format("OUTPUT{}", index); }

// Null for what the protocol cannot carry: complex numbers, and a model's packed weight.
const Datatype* DatatypeOf(const tensor::Spec& spec) {
  return spec.packed ? nullptr : DatatypeOfTensorType(tensor::Name(spec.type));
}

StatusOr<tensors::ExecutablePtr> FindModule(const api::ServiceContext& server,
                                            const std::string& name) {
  RW_ASSIGN_OR_RETURN(tensors::ExecutablePtr module, server.tensors->FindPublished(name));
  if (module->num_replicas() != 1) {
    return FailedPrecondition("{} has {} replicas, and this protocol calls one", name,
                              module->num_replicas());
  }
  for (const auto specs : {module->arguments(), module->results()}) {
    for (const tensor::Spec& spec : specs) {
      if (DatatypeOf(spec) != nullptr) continue;
      return FailedPrecondition("{} takes or gives {}, for which this protocol has no datatype",
                                name, tensor::ToString(spec));
    }
  }
  return module;
}

// The data of each argument.
StatusOr<std::vector<std::string>> MatchInputs(std::vector<Input> inputs,
                                               std::span<const tensor::Spec> arguments) {
  std::vector<std::string> data;
  for (const tensor::Spec& spec : arguments) {
    const std::string name = InputName(data.size());
    const auto input = std::ranges::find(inputs, name, &Input::name);
    if (input == inputs.end()) return InvalidArgument("the input {} is missing", name);
    if (input->type != DatatypeOf(spec) || !std::ranges::equal(input->shape, spec.shape)) {
      return InvalidArgument("{}: expected {} {}, found {} {}", name, DatatypeOf(spec)->name,
                             tensor::ToString(spec.shape), input->type->name,
                             tensor::ToString(input->shape));
    }
    data.push_back(std::move(input->data));
    inputs.erase(input);
  }
  if (!inputs.empty()) return InvalidArgument("there is no input \"{}\"", Excerpt(inputs[0].name));
  return data;
}

StatusOr<std::vector<size_t>> MatchOutputs(const inference::ModelInferRequest& request,
                                           std::span<const tensor::Spec> results) {
  std::vector<std::string> offered;
  while (offered.size() < results.size()) offered.push_back(OutputName(offered.size()));
  RW_ASSIGN_OR_RETURN(std::vector<size_t> outputs, ChooseOutputs(request, offered));
  size_t bytes = 0;
  for (const size_t output : outputs) {
    bytes += results[output].bytes();
    if (bytes > access::kMaxWholeAnswerBytes) {
      return ResourceExhausted("the outputs are over {} MiB; use TensorService",
                               access::kMaxWholeAnswerBytes >> 20);
    }
  }
  return outputs;
}

struct Run {
  tensors::ExecutablePtr module;
  std::vector<std::string> arguments;
  std::vector<size_t> outputs;
  inference::ModelInferResponse response;

  Status Compute(const tensor::Context& context, tensor::graph::OpObserver* observer) {
    RW_RETURN_IF_ERROR(context.Check());
    tensor::Tensors tensors;
    for (const std::string& data : arguments) {
      RW_ASSIGN_OR_RETURN(
          tensor::Tensor argument,
          tensor::Tensor::FromBytes(context.device(), module->arguments()[tensors.size()],
                                    std::as_bytes(std::span(data))));
      tensors.push_back(std::move(argument));
    }
    RW_ASSIGN_OR_RETURN(const auto replicas, module->Run({&tensors, 1}, context, observer));
    for (const size_t output : outputs) {
      const tensor::Tensor& result = replicas[0][output];
      std::string data(result.bytes(), '\0');
      RW_RETURN_IF_ERROR(result.Read(std::as_writable_bytes(std::span(data))));
      AddOutput(response, OutputName(output), DatatypeOf(result.spec())->name, result.shape(),
                std::move(data));
    }
    return OkStatus();
  }
};

}  // namespace

std::vector<std::string> ModuleNames(const api::ServiceContext& server) {
  return server.tensors->PublishedNames();
}

bool HasModule(const api::ServiceContext& server, const std::string& name) {
  return server.tensors->FindPublished(name).ok();
}

Status DescribeModule(const api::ServiceContext& server, const std::string& name,
                      inference::ModelMetadataResponse& metadata) {
  RW_ASSIGN_OR_RETURN(const tensors::ExecutablePtr module, FindModule(server, name));
  metadata.set_platform("ropewalk_module");
  for (const tensor::Spec& spec : module->arguments()) {
    const std::string input = InputName(metadata.inputs_size());
    Describe(*metadata.add_inputs(), input, DatatypeOf(spec)->name, spec.shape);
  }
  for (const tensor::Spec& spec : module->results()) {
    const std::string output = OutputName(metadata.outputs_size());
    Describe(*metadata.add_outputs(), output, DatatypeOf(spec)->name, spec.shape);
  }
  return OkStatus();
}

Status RunModule(const api::ServiceContext& server, const access::Caller& caller,
                 inference::ModelInferRequest& request, Clock::time_point deadline,
                 std::function<bool()> cancelled,
                 std::function<void(StatusOr<inference::ModelInferResponse>)> done) {
  const auto run = std::make_shared<Run>();
  RW_ASSIGN_OR_RETURN(run->module, FindModule(server, request.model_name()));
  RW_ASSIGN_OR_RETURN(std::vector<Input> inputs, TakeInputs(request));
  RW_ASSIGN_OR_RETURN(run->arguments, MatchInputs(std::move(inputs), run->module->arguments()));
  RW_ASSIGN_OR_RETURN(run->outputs, MatchOutputs(request, run->module->results()));
  run->response.set_model_name(request.model_name());

  const tensor::Context context(run->module->device_of(0), deadline, std::move(cancelled));
  return tensors::SubmitTensorWork(
      server.tensors->compute_pool(), caller.holder,
      [run, context, observer = server.tensors->observer()] {
        return run->Compute(context, observer);
      },
      [run, done = std::move(done)](const Status& status) {
        if (!status.ok()) return done(status);
        done(std::move(run->response));
      });
}

}  // namespace ropewalk::server::kserve
