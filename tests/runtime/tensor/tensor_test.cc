// What the end-to-end tests, which compare each op with NumPy, cannot see.
#include "runtime/tensor/tensor.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <random>
#include <sstream>
#include <thread>

#include "kernels/thread_pool.h"
#include "runtime/tensor/devices/device_set.h"
#include "runtime/tensor/function.h"
#include "runtime/tensor/ops/table.h"

namespace ropewalk::tensor {
namespace {

template <typename T>
T Must(StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

// With every NaN made the same, since which of two an instruction passes on is not defined.
std::string BytesOf(const Tensor& tensor) {
  Tensor plain = tensor;
  if (!IsInteger(tensor.type())) {
    const Type part = ToReal(tensor.type());
    const Context context(tensor.device());
    plain = tensor.View({part, {tensor.bytes() / SizeOf(part)}});
    const Tensor nan = Must(ops::Apply(context, "constant", {},
                                       {{"shape", Ints{1}}, {"type", part}, {"scalar", "nan"}}));
    plain = Must(
        ops::Apply(context, "select", {Must(ops::Apply(context, "is_nan", {plain})), nan, plain}));
  }
  return {plain.data<char>(), static_cast<size_t>(plain.bytes())};
}

class TensorTest : public testing::Test {
 protected:
  Tensor Random(Shape shape, Type type, int seed) {
    const Tensor normal = Must(ops::Apply(
        context, "random_normal", {}, {{"shape", shape}, {"seed", seed}, {"mu", 2}, {"sigma", 3}}));
    return Must(ops::Apply(context, "as_type", {normal}, {{"type", type}}));
  }

  std::unique_ptr<kernels::Device> device = devices::MakeCpuDevice(1, 64 << 20);
  Context context{*device};
};

TEST_F(TensorTest, AProgramGivesTheValuesOfItsOpsRunOneByOne) {
  std::vector<const Op*> ops;
  for (const Op& op : ops::AllOps()) {
    if (op.Is(kElementwise)) ops.push_back(&op);
  }
  std::mt19937 random(4);  // NOLINT(bugprone-random-generator-seed)
  const auto any_type = [&] { return static_cast<Type>(random() % kTypeCount); };
  for (int trial = 0; trial < 300; ++trial) {
    const Shape shapes[] = {{}, {3, 1}, {trial % 2 == 0 ? 5 : 190}, {3, trial % 2 == 0 ? 5 : 190}};
    std::vector<Tensor> values;
    std::vector<Type> types;
    for (int i = 0; i <= trial % kMaxProgramInputs; ++i) {
      types.push_back(any_type());
      values.push_back(Random(shapes[random() % 4], types.back(), trial + i));
    }
    std::vector<ProgramStep> steps;
    while (std::ssize(steps) <= trial % kMaxProgramSteps) {
      ProgramStep step = {ops[random() % ops.size()]};
      if (step.op->name == "constant") step.options = {{"shape", Ints{1}}, {"scalar", 1.5}};
      if (!step.op->options.empty()) step.options.Set("type", any_type());
      std::vector<Tensor> operands;
      for (int i = 0; i < step.op->min_inputs; ++i) {
        step.operands.push_back(i == 0 ? values.size() - 1 : random() % values.size());
        operands.push_back(values[step.operands.back()]);
      }
      const StatusOr<Tensors> result = Apply(context, *step.op, operands, step.options);
      if (!result.ok()) continue;
      values.push_back(result->front());
      steps.push_back(step);
    }
    const Tensor expected =
        Must(ops::Apply(context, "broadcast", {values.back()}, {{"shape", shapes[3]}}));
    const Program program = Must(Program::Compile(types, steps));
    ASSERT_EQ(program.result_type(), expected.type());
    const Tensor output = Must(context.Allocate(expected.spec()));
    ASSERT_TRUE(program.Run(context, std::span(values).first(types.size()), output).ok());
    ASSERT_EQ(BytesOf(output), BytesOf(expected)) << "trial " << trial;
  }
}

TEST_F(TensorTest, AValueIsTheSameInAVectorLoopsBodyAndInItsTails) {
  constexpr int kCount = 127;
  for (int from = 0; from < kTypeCount; ++from) {
    const Tensor x = Random({kCount}, static_cast<Type>(from), from);
    // From 1 on, so that it is a valid divisor, shift and power.
    const Tensor y = Must(ops::Apply(context, "random_uniform", {},
                                     {{"shape", Ints{kCount}}, {"min", 1}, {"max", 99}}));
    const auto check = [&](const Op& op, const Options& options) {
      const Tensor inputs[] = {x, Must(ops::Apply(context, "as_type", {y}, {{"type", x.type()}}))};
      const StatusOr<Tensors> whole = Apply(context, op, std::span(inputs, op.min_inputs), options);
      if (!whole.ok()) return;
      std::string one_by_one;
      for (int i = 0; i < kCount; ++i) {
        const Tensor scalars[] = {inputs[0].View({x.type()}, i * SizeOf(x.type())),
                                  inputs[1].View({x.type()}, i * SizeOf(x.type()))};
        one_by_one +=
            BytesOf(Must(Apply(context, op, std::span(scalars, op.min_inputs), options))[0]);
      }
      EXPECT_TRUE(one_by_one == BytesOf(whole->front())) << op.name << " of " << Name(x.type());
    };
    for (const Op& op : ops::AllOps()) {
      if (op.family == Family::kUnary || op.family == Family::kBinary) check(op, {});
    }
    for (int to = 0; to < kTypeCount; ++to)
      check(*Must(ops::FindOp("as_type")), {{"type", static_cast<Type>(to)}});
  }
}

TEST_F(TensorTest, AProgramMayWriteOverItsInput) {
  for (const Type type : {Type::kF32, Type::kF16, Type::kC64}) {
    const Tensor x = Random({3000}, type, 1);
    const Tensor expected =
        Must(ops::Apply(context, "add", {Must(ops::Apply(context, "exp", {x})), x}));
    const ProgramStep steps[] = {{Must(ops::FindOp("exp")), {0}},
                                 {Must(ops::FindOp("add")), {1, 0}}};
    ASSERT_TRUE(Must(Program::Compile({&type, 1}, steps)).Run(context, {&x, 1}, x).ok());
    EXPECT_EQ(BytesOf(x), BytesOf(expected));
  }
}

TEST_F(TensorTest, AnOutputTooLargeForTheCacheIsWhole) {
  // One row in 16 starts on a cache line.
  const Tensor rows = Random({2100, 1}, Type::kF32, 5);
  const Tensor columns = Random({4099}, Type::kF32, 6);
  const Tensor sums = Must(ops::Apply(context, "add", {rows, columns}));
  const float* sum = sums.data<float>();
  int wrong = 0;
  for (const float row : std::span(rows.data<float>(), 2100)) {
    for (const float column : std::span(columns.data<float>(), 4099))
      wrong += *sum++ != row + column;
  }
  EXPECT_EQ(wrong, 0);
}

TEST_F(TensorTest, OurOwnF32FunctionsAreWithinThreeUnitsInTheLastPlace) {
  constexpr int kCount = 1 << 19;
  const Tensor x = Must(context.Allocate({Type::kF32, {kCount}}));
  for (uint32_t i = 0; i < kCount; ++i) x.data<float>()[i] = std::bit_cast<float>(i * 8191);
  const std::pair<const char*, double (*)(double)> functions[] = {
      {"exp", std::exp}, {"log", std::log}, {"tanh", std::tanh},
      {"sin", std::sin}, {"cos", std::cos}, {"erf", std::erf}};
  for (const auto& [name, exact] : functions) {
    const Tensor y = Must(ops::Apply(context, name, {x}));
    for (int i = 0; i < kCount; ++i) {
      const auto expected = static_cast<float>(exact(x.data<float>()[i]));
      const float actual = y.data<float>()[i];
      if (actual == expected || (std::isnan(actual) && std::isnan(expected))) continue;
      ASSERT_LE(
          std::abs(int64_t{std::bit_cast<int32_t>(actual)} - std::bit_cast<int32_t>(expected)), 3)
          << name << " of " << x.data<float>()[i];
    }
  }
}

TEST_F(TensorTest, ASumIsAccurateAndTheSameOnAnyNumberOfThreads) {
  const Tensor x = Random({701, 1499}, Type::kF32, 2);
  const std::unique_ptr<kernels::Device> threaded = devices::MakeCpuDevice(3, 64 << 20);
  for (const Ints& axes : {Ints{0}, Ints{1}, Ints{0, 1}}) {
    EXPECT_EQ(BytesOf(Must(ops::Apply(context, "sum", {x}, {{"axes", axes}}))),
              BytesOf(Must(ops::Apply(Context(*threaded), "sum", {x}, {{"axes", axes}}))));
  }
  double exact = 0;
  for (int i = 0; i < x.elements(); ++i) exact += x.data<float>()[i];
  EXPECT_NEAR(*Must(ops::Apply(context, "sum", {x})).data<float>(), exact, 3e-7 * exact);
}

TEST_F(TensorTest, LongWorkStopsBetweenTurns) {
  const Tensor x = Random({1 << 20}, Type::kF64, 3);
  const int64_t held = device->held_bytes();
  for (const char* name : {"acosh", "sort"}) {
    int polls = 0;
    const Context cancelled(*device, Context::Clock::time_point::max(),
                            [&] { return ++polls == 2; });
    EXPECT_TRUE(absl::IsCancelled(ops::Apply(cancelled, name, {x}).status())) << name;
    const Context late(*device, Context::Clock::time_point::min());
    EXPECT_TRUE(absl::IsDeadlineExceeded(ops::Apply(late, name, {x}).status())) << name;
  }
  EXPECT_EQ(device->held_bytes(), held);
}

TEST_F(TensorTest, ASmallOpDoesNotWaitForThePool) {
  const kernels::ThreadPool::Turn model_step(*kernels::ThreadPool::Shared(1));
  std::thread([&] {
    EXPECT_TRUE(ops::Apply(context, "sum", {Random({100}, Type::kF32, 4)}).ok());
  }).join();
}

TEST_F(TensorTest, MemoryCountsUntilTheLastViewIsGone) {
  Tensor whole = Must(context.Allocate({Type::kU8, {40 << 20}}));
  Tensor view = Must(ops::Apply(context, "reshape", {whole}, {{"shape", Ints{2, 20 << 20}}}));
  whole = {};
  EXPECT_EQ(device->held_bytes(), 40 << 20);
  EXPECT_TRUE(absl::IsResourceExhausted(ops::Apply(context, "copy", {view}).status()));
  view = {};
  EXPECT_EQ(device->held_bytes(), 0);
  EXPECT_TRUE(context.Allocate({Type::kU8, {64 << 20}}).ok());
}

TEST(OpReference, TheManualIsCurrent) {
  const std::string path = ROPEWALK_SOURCE_DIR "/docs/tensor-ops.md";
  std::ostringstream file;
  file << std::ifstream(path).rdbuf();
  const std::string page = file.str();
  const std::string current = page.substr(0, page.find("\n### Create")) + ops::OpReference();
  if (std::getenv("UPDATE_DOCS") != nullptr) {
    std::ofstream(path) << current;
  } else {
    EXPECT_TRUE(page == current) << "run this test with UPDATE_DOCS=1 to rewrite " << path;
  }
}

}  // namespace
}  // namespace ropewalk::tensor
