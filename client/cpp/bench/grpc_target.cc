#include "client/cpp/bench/grpc_target.h"

namespace ropewalk::bench {
namespace {

class GrpcTarget : public Target {
 public:
  GrpcTarget(Client client, CallOptions call, const std::string& model, const Load& load)
      : client_(std::move(client)), call_(std::move(call)) {
    message_.set_model(model);
    message_.set_ignore_eos(true);
    v1::Sampling& sampling = *message_.mutable_sampling();
    sampling.set_temperature(load.temperature);
    sampling.set_top_k(load.top_k);
    sampling.set_top_p(load.top_p);
    // A model's own defaults would make it another load than a peer gets.
    sampling.set_min_p(0);
    sampling.set_repetition_penalty(1);
    sampling.set_presence_penalty(0);
    sampling.set_frequency_penalty(0);
    for (const int32_t id : load.banned_ids) (*sampling.mutable_logit_bias())[id] = kBanBias;
  }

  StatusOr<Usage> Send(const Request& request, const std::function<void()>& on_output) override {
    message_.mutable_token_ids()->mutable_ids()->Assign(request.prompt.begin(),
                                                        request.prompt.end());
    message_.set_max_tokens(request.output_tokens);
    message_.mutable_sampling()->set_seed(request.seed);
    GenerationStream stream = client_.Stream(message_, call_);
    while (const v1::GenerateStreamResponse* piece = stream.Next()) {
      if (!piece->choices().empty() && !piece->choices(0).token_ids().empty()) on_output();
    }
    RW_ASSIGN_OR_RETURN(const v1::GenerateResponse response, stream.Finish());
    const v1::Usage& usage = response.usage();
    return Usage{usage.prompt_tokens(), usage.completion_tokens(), usage.cached_tokens()};
  }

 private:
  Client client_;
  CallOptions call_;
  v1::GenerateRequest message_;
};

}  // namespace

std::unique_ptr<Target> MakeGrpcTarget(const Client& client, const CallOptions& call,
                                       const std::string& model, const Load& load) {
  return std::make_unique<GrpcTarget>(client, call, model, load);
}

}  // namespace ropewalk::bench
