// The unary methods take raw bytes, so that a large message is parsed on a worker thread.
#include "server/tensor/tensor_service.h"

#include <functional>
#include <utility>

#include "ropewalk/v1/tensor.grpc.pb.h"
#include "server/rpc/call.h"
#include "server/tensor/tensor_calls.h"
#include "server/tensor/tensor_streams.h"

namespace ropewalk {
namespace {

using grpc::ByteBuffer;
using grpc::CallbackServerContext;
using grpc::ServerUnaryReactor;

// Up to these, a request is read and checked on the thread that received it.
constexpr size_t kShortRequestBytes = 16 << 10;
constexpr int kShortApplyOps = 16;

// One unary call. Copies stand for the same call.
class Exchange {
 public:
  using Work = std::function<Status(const Exchange&)>;

  Exchange(const char* rpc, CallbackServerContext* context, const ServiceContext& server,
           const ByteBuffer* request, ByteBuffer* response)
      : call_(rpc, *context, server),
        context_(context),
        reactor_(context->DefaultReactor()),
        host_(server.tensors),
        request_(request),
        response_(response) {}

  Status Admit() const { return call_.Admit(); }
  const std::string& holder() const { return call_.caller().holder; }
  bool is_short() const { return request_->Length() <= kShortRequestBytes; }

  TensorCall tensor_call() const {
    const auto cancelled = [context = context_] { return context->IsCancelled(); };
    return {*host_, call_.caller(),
            tensor::Context(host_->devices()[0], call_.deadline(), cancelled)};
  }

  template <typename Request>
  StatusOr<Request> Parse() const {
    return ParseMessage<Request>(*request_);
  }

  template <typename Reply>
  Status Send(const StatusOr<Reply>& reply) const {
    return reply.ok() ? SerializeMessage(*reply, *response_) : reply.status();
  }

  ServerUnaryReactor* Finish(const Status& status) const {
    reactor_->Finish(call_.End(absl::IsCancelled(status) ? call_.Abandoned() : status));
    return reactor_;
  }

  ServerUnaryReactor* RunOn(BoundedPool& pool, Work work) const {
    const Status queued = pool.Submit(
        holder(), request_->Length(),
        [*this, work = std::move(work)] {
          RW_RETURN_IF_ERROR(tensor_call().context.Check());
          return work(*this);
        },
        [*this](const Status& status) { Finish(status); });
    return queued.ok() ? reactor_ : Finish(queued);
  }

  // For work that takes no longer than reading its request.
  ServerUnaryReactor* RunSoon(const Work& work) const {
    if (is_short()) return Finish(work(*this));
    host_->copy_pool().Post([*this, work] { Finish(work(*this)); });
    return reactor_;
  }

 private:
  Call call_;
  CallbackServerContext* context_;
  ServerUnaryReactor* reactor_;
  TensorHost* host_;
  const ByteBuffer* request_;
  ByteBuffer* response_;
};

template <typename Request>
Status ParseAndAnswer(const Exchange& exchange) {
  RW_ASSIGN_OR_RETURN(const Request request, exchange.Parse<Request>());
  return exchange.Send(Answer(exchange.tensor_call(), request));
}

using Api = v1::TensorService;
using StreamMethods = Api::WithCallbackMethod_Put<Api::WithCallbackMethod_Get<Api::Service>>;
using HandleMethods = Api::WithRawCallbackMethod_Transfer<Api::WithRawCallbackMethod_Free<
    Api::WithRawCallbackMethod_Renew<Api::WithRawCallbackMethod_OpenWeight<
        Api::WithRawCallbackMethod_ListDevices<StreamMethods>>>>>;
using AllMethods = Api::WithRawCallbackMethod_Apply<Api::WithRawCallbackMethod_Infer<
    Api::WithRawCallbackMethod_Compile<Api::WithRawCallbackMethod_Execute<HandleMethods>>>>;

class TensorService final : public AllMethods {
 public:
  explicit TensorService(const ServiceContext& context)
      : server_(context), host_(*context.tensors) {
    for (const char* rpc : {"Put", "Get", "Transfer", "Free", "Renew", "OpenWeight", "Apply",
                            "Infer", "Compile", "Execute", "ListDevices"}) {
      server_.metrics.DeclareRpc(rpc);
    }
  }

  grpc::ServerReadReactor<v1::PutRequest>* Put(CallbackServerContext* context,
                                               v1::PutResponse* response) override {
    return new PutReactor(Call("Put", *context, server_), *context, host_, *response);
  }

  grpc::ServerWriteReactor<v1::GetResponse>* Get(CallbackServerContext* context,
                                                 const v1::GetRequest* request) override {
    return new GetReactor(Call("Get", *context, server_), host_, *request);
  }

  ServerUnaryReactor* Apply(CallbackServerContext* context, const ByteBuffer* in,
                            ByteBuffer* out) override {
    const Exchange exchange("Apply", context, server_, in, out);
    if (const Status status = exchange.Admit(); !status.ok()) return exchange.Finish(status);
    if (exchange.is_short()) {
      const auto request = exchange.Parse<v1::ApplyRequest>();
      if (request.ok() && request->functions().empty() && request->ops_size() <= kShortApplyOps) {
        return ApplyShort(exchange, *request);
      }
    }
    return exchange.RunOn(host_.compute_pool(), ParseAndAnswer<v1::ApplyRequest>);
  }

  ServerUnaryReactor* Execute(CallbackServerContext* context, const ByteBuffer* in,
                              ByteBuffer* out) override {
    return Serve<v1::ExecuteRequest>({"Execute", context, server_, in, out}, &host_.compute_pool());
  }

  ServerUnaryReactor* Transfer(CallbackServerContext* context, const ByteBuffer* in,
                               ByteBuffer* out) override {
    return Serve<v1::TransferRequest>({"Transfer", context, server_, in, out},
                                      &host_.compute_pool());
  }

  ServerUnaryReactor* Compile(CallbackServerContext* context, const ByteBuffer* in,
                              ByteBuffer* out) override {
    return Serve<v1::CompileRequest>({"Compile", context, server_, in, out}, &host_.compile_pool());
  }

  ServerUnaryReactor* Infer(CallbackServerContext* context, const ByteBuffer* in,
                            ByteBuffer* out) override {
    const Exchange exchange("Infer", context, server_, in, out);
    return Serve<v1::InferRequest>(exchange, exchange.is_short() ? nullptr : &host_.compile_pool());
  }

  ServerUnaryReactor* Free(CallbackServerContext* context, const ByteBuffer* in,
                           ByteBuffer* out) override {
    return Serve<v1::FreeRequest>({"Free", context, server_, in, out});
  }

  ServerUnaryReactor* Renew(CallbackServerContext* context, const ByteBuffer* in,
                            ByteBuffer* out) override {
    return Serve<v1::RenewRequest>({"Renew", context, server_, in, out});
  }

  ServerUnaryReactor* OpenWeight(CallbackServerContext* context, const ByteBuffer* in,
                                 ByteBuffer* out) override {
    return Serve<v1::OpenWeightRequest>({"OpenWeight", context, server_, in, out});
  }

  ServerUnaryReactor* ListDevices(CallbackServerContext* context, const ByteBuffer* in,
                                  ByteBuffer* out) override {
    return Serve<v1::ListDevicesRequest>({"ListDevices", context, server_, in, out});
  }

 private:
  // With no pool, it never waits behind ops.
  template <typename Request>
  static ServerUnaryReactor* Serve(const Exchange& exchange, BoundedPool* pool = nullptr) {
    if (const Status status = exchange.Admit(); !status.ok()) return exchange.Finish(status);
    if (pool == nullptr) return exchange.RunSoon(ParseAndAnswer<Request>);
    return exchange.RunOn(*pool, ParseAndAnswer<Request>);
  }

  // Handing tiny ops to another thread would cost more than they do.
  ServerUnaryReactor* ApplyShort(const Exchange& exchange, const v1::ApplyRequest& request) {
    const TensorCall call = exchange.tensor_call();
    const tensor::Payer payer(exchange.holder());
    StatusOr<PlannedApply> planned = PlanApply(call, request);
    if (!planned.ok()) return exchange.Finish(planned.status());
    if (planned->ops.is_tiny()) {
      const Status status = exchange.Send(RunApply(call, *std::move(planned)));
      return exchange.Finish(status);
    }
    const auto shared = std::make_shared<PlannedApply>(*std::move(planned));
    return exchange.RunOn(host_.compute_pool(), [shared](const Exchange& later) {
      return later.Send(RunApply(later.tensor_call(), std::move(*shared)));
    });
  }

  const ServiceContext server_;
  TensorHost& host_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeTensorService(const ServiceContext& context) {
  return std::make_unique<TensorService>(context);
}

}  // namespace ropewalk
