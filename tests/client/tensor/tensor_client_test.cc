// The C++ client against the real service, in one process.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>
#include <thread>

#include "client/cpp/tensor/function_builder.h"
#include "server/access/gate.h"
#include "server/grpc/rpc_server.h"
#include "server/tensor/tensor_host.h"
#include "server/tensor/tensor_service.h"

namespace ropewalk::remote {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class TensorClientTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(gate_.Configure({}, metrics_).ok());
    const server::tensors::TensorSettings settings = {.lease = std::chrono::seconds(2),
                                                      .cpu_devices = 2};
    host_ = server::tensors::TensorHost::Create(settings, "cpu", 1, models_, metrics_).value();
    rpc_.emplace(server::api::ServiceContext{models_, dispatcher_, metrics_, gate_, host_.get()});
    rpc_->Add(server::tensors::TensorService());
    ASSERT_TRUE(rpc_->Start(server::net::ListenAddress{"127.0.0.1", 0}, {}).ok());
    client_.emplace(Client(fmt::format("127.0.0.1:{}", rpc_->port())));
  }

  std::vector<float> Floats(const StatusOr<Tensor>& tensor) const {
    return client_->Get(tensor.value()).value().Elements<float>().value();
  }

  server::metrics::Metrics metrics_;
  server::access::Gate gate_;
  server::registry::ModelRegistry models_;
  server::api::Dispatcher dispatcher_{models_, metrics_};
  std::unique_ptr<server::tensors::TensorHost> host_;
  std::optional<server::rpc::RpcServer> rpc_;
  std::optional<TensorClient> client_;
  const Array square_ = Array::Of<float>({2, 2}, {1, 2, 3, 4});
};

TEST_F(TensorClientTest, AppliesOpsToStoredAndInlineTensors) {
  const Tensor x = client_->Put(square_, "cpu:1").value();
  EXPECT_EQ(x.spec, (Spec{"f32", {2, 2}}));
  EXPECT_THAT(Floats(client_->Apply({"sum", {x}, {{"axes", {0}}}})), ElementsAre(4, 6));
  const StatusOr<Tensor> padded = client_->Apply(
      {"pad", {x, Array::Scalar(9.0f)}, {{"padding_config", {{0, -1, 0}, {1, 0, 0}}}}});
  EXPECT_THAT(Floats(padded), ElementsAre(9, 1, 2));
  EXPECT_EQ(padded->device, "cpu:1");
  EXPECT_EQ(client_->Transfer(x, "cpu:0").value().device, "cpu:0");
  EXPECT_FALSE(square_.Elements<int32_t>().ok());
}

TEST_F(TensorClientTest, AListGivesItsKeptResultsWhateverTheirSize) {
  std::vector<int64_t> numbers(1'500'000);
  std::iota(numbers.begin(), numbers.end(), 0);
  const OpList list = {{{"reverse", {Array::Of({std::ssize(numbers)}, numbers)}},
                        {"reverse", {Value::ResultOf(0)}, {}, true},
                        {"reduce_max", {Value::ResultOf(1)}}}};
  const std::vector<Array> arrays = client_->ApplyAndGet(list).value();
  ASSERT_EQ(arrays.size(), 2);
  EXPECT_TRUE(arrays[0].Elements<int64_t>().value() == numbers);
  EXPECT_THAT(arrays[1].Elements<int64_t>().value(), ElementsAre(numbers.back()));
}

TEST_F(TensorClientTest, ErrorsHaveTheServersCodeAndText) {
  const Status short_put = client_->Put({{"f32", {3}}, "1234"}).status();
  EXPECT_TRUE(absl::IsInvalidArgument(short_put));
  EXPECT_THAT(short_put.ToString(), HasSubstr("takes 12 bytes, but 4"));
  const Tensor x = client_->Put(square_).value();
  ASSERT_TRUE(client_->Free(x.handle).ok());
  EXPECT_TRUE(absl::IsNotFound(client_->Get(x).status()));

  FunctionBuilder builder(*client_, "main");
  const Value wrong = builder.Apply({"add", {builder.Argument({"f32", {3}}), square_}});
  EXPECT_THAT(builder.Return({builder.Apply({"exp", {wrong}})}).status().ToString(),
              HasSubstr("add"));
}

TEST_F(TensorClientTest, BuildsAndRunsAModuleWithPrivateFunctions) {
  FunctionBuilder squaring(*client_, "square");
  const Value element = squaring.Argument({"f32"});
  const FunctionPtr square =
      squaring.Return({squaring.Apply({"multiply", {element, element}})}).value();
  EXPECT_THAT(Floats(client_->Apply({"map", {square_}, {{"function", square}}})),
              ElementsAre(1, 4, 9, 16));

  FunctionBuilder layering(*client_, "layer");
  const Value product =
      layering.Apply({"dot", {layering.Argument({"f32", {2}}), client_->Put(square_).value()}});
  const FunctionPtr layer =
      layering.Return({layering.Apply({"map", {product}, {{"function", square}}})}).value();
  FunctionBuilder builder(*client_, "main");
  const Value y = builder.Apply({"call", {builder.Argument({"f32", {2}})}, {{"function", layer}}});
  const FunctionPtr main = builder.Return({builder.Apply({"all_reduce", {y}})}).value();

  const Array first = Array::Of<float>({2}, {1, 0}), second = Array::Of<float>({2}, {0, 1});
  const Executable split = client_->Compile(*main, {.num_partitions = 2, .name = "m"}).value();
  EXPECT_EQ(split.info.placements(1).resident_bytes(), 8);
  EXPECT_THAT(Floats(client_->Execute(split, {first}).value()[0]), ElementsAre(1, 4));
  EXPECT_THAT(Floats(client_->ExecuteNamed("m", {second}).value()[0]), ElementsAre(9, 16));
  EXPECT_TRUE(client_->Unpublish("m").value());
  const Executable twins = client_->Compile(*main, {.num_replicas = 2}).value();
  EXPECT_THAT(Floats(client_->ExecuteReplicas(twins, {{first}, {second}}).value()[1][0]),
              ElementsAre(10, 20));
}

TEST_F(TensorClientTest, RenewsWhatItHoldsAndFreesWhatItDrops) {
  std::optional<Tensor> held = client_->Put(square_).value();
  ASSERT_TRUE(client_->Put(square_).ok());
  // A younger handle that nobody renews shows when a lease has run out.
  const tensor::Tensor orphan = tensor::Tensor::Allocate(host_->devices()[1], {}).value();
  ASSERT_TRUE(server::tensors::Handles(host_->handles(), {}).Add(orphan).ok());
  while (host_->handles().expired() == 0)
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  EXPECT_EQ(host_->handles().expired(), 1);
  EXPECT_THAT(Floats(*held), ElementsAre(1, 2, 3, 4));
  client_.reset();
  held.reset();
  EXPECT_EQ(host_->devices()[0].held_bytes(), 0);
}

}  // namespace
}  // namespace ropewalk::remote
