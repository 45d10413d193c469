#include "server/tensor/tensor_service.h"

#include <functional>
#include <memory>
#include <utility>

#include "server/tensor/tensor_calls.h"

namespace ropewalk::server::tensors {
namespace {

// Up to these, a request is read and checked on the thread that received it.
constexpr size_t kShortRequestBytes = 16 << 10;
constexpr int kShortApplyOps = 16;

TensorHost& HostOf(const rpc::Call& call) { return *call.server().tensors; }

TensorCall AsTensorCall(const rpc::Call& call) {
  const auto cancelled = [call] { return !call.abandoned().ok(); };
  return {HostOf(call), call.caller(),
          tensor::Context(HostOf(call).devices()[0], call.deadline(), cancelled)};
}

void FailCall(const rpc::Call& call, const Status& error) {
  const Status gone = call.abandoned();
  call.Finish(absl::IsCancelled(error) && !gone.ok() ? gone : error);
}

template <typename Request>
auto ParseAndAnswer(const rpc::Call& call, const rpc::Payload& payload) {
  const StatusOr<Request> request = payload.Parse<Request>();
  using Result = decltype(Answer(AsTensorCall(call), *request));
  return request.ok() ? Answer(AsTensorCall(call), *request) : Result(request.status());
}

// `work` returns the reply or an error.
template <typename Work>
void RunOn(TaskPool& pool, const rpc::Call& call, Work work) {
  const auto reply = std::make_shared<decltype(work())>();
  const Status queued = SubmitTensorWork(
      pool, call.caller().holder,
      [call, reply, work = std::move(work)] {
        RW_RETURN_IF_ERROR(AsTensorCall(call).context.Check());
        *reply = work();
        return reply->status();
      },
      [call, reply](const Status& status) {
        status.ok() ? call.Reply(*reply) : FailCall(call, status);
      });
  if (!queued.ok()) call.Finish(queued);
}

template <typename Request, TaskPool& (TensorHost::*kPool)()>
void AnswerOn(const rpc::Call& call, const rpc::Payload& payload) {
  RunOn((HostOf(call).*kPool)(), call, [=] { return ParseAndAnswer<Request>(call, payload); });
}

// For work that takes no longer than reading its request. It never waits behind ops.
template <typename Request>
void AnswerSoon(const rpc::Call& call, const rpc::Payload& payload) {
  const auto answer = [=] { call.Reply(ParseAndAnswer<Request>(call, payload)); };
  if (payload.size() <= kShortRequestBytes) return answer();
  HostOf(call).copy_pool().Post(call.caller().holder, answer);
}

void ServeInfer(const rpc::Call& call, const rpc::Payload& payload) {
  if (payload.size() <= kShortRequestBytes) return AnswerSoon<v1::InferRequest>(call, payload);
  AnswerOn<v1::InferRequest, &TensorHost::compile_pool>(call, payload);
}

// Handing tiny ops to another thread would cost more than they do.
void ApplyShort(const rpc::Call& call, const v1::ApplyRequest& request) {
  const TensorCall tensor_call = AsTensorCall(call);
  const tensor::devices::Payer payer(call.caller().holder);
  StatusOr<PlannedApply> planned = PlanApply(tensor_call, request);
  if (!planned.ok()) return FailCall(call, planned.status());
  if (planned->ops.is_tiny()) {
    const auto reply = RunApply(tensor_call, *std::move(planned));
    return call.Reply(reply);
  }
  const auto shared = std::make_shared<PlannedApply>(*std::move(planned));
  RunOn(HostOf(call).compute_pool(), call,
        [call, shared] { return RunApply(AsTensorCall(call), std::move(*shared)); });
}

void ServeApply(const rpc::Call& call, const rpc::Payload& payload) {
  if (payload.size() <= kShortRequestBytes) {
    const auto request = payload.Parse<v1::ApplyRequest>();
    if (request.ok() && request->functions().empty() && request->ops_size() <= kShortApplyOps) {
      return ApplyShort(call, *request);
    }
  }
  AnswerOn<v1::ApplyRequest, &TensorHost::compute_pool>(call, payload);
}

}  // namespace

rpc::Service TensorService() {
  constexpr rpc::Access kUser = rpc::Access::kUser;
  constexpr auto kCompute = &TensorHost::compute_pool;
  return {
      "ropewalk.v1.TensorService",
      {rpc::Method{"Put", kUser, ServePut}, rpc::OneMessage("Get", kUser, ServeGet),
       rpc::OneMessage("Apply", kUser, ServeApply), rpc::OneMessage("Infer", kUser, ServeInfer),
       rpc::OneMessage("Compile", kUser, AnswerOn<v1::CompileRequest, &TensorHost::compile_pool>),
       rpc::OneMessage("Execute", kUser, AnswerOn<v1::ExecuteRequest, kCompute>),
       rpc::OneMessage("Transfer", kUser, AnswerOn<v1::TransferRequest, kCompute>),
       rpc::OneMessage("Free", kUser, AnswerSoon<v1::FreeRequest>),
       rpc::OneMessage("Renew", kUser, AnswerSoon<v1::RenewRequest>),
       rpc::OneMessage("OpenWeight", kUser, AnswerSoon<v1::OpenWeightRequest>),
       rpc::OneMessage("ListDevices", kUser, AnswerSoon<v1::ListDevicesRequest>)}};
}

}  // namespace ropewalk::server::tensors
