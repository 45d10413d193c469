#include <random>

#include "runtime/tensor/graph/compiler.h"
#include "tests/runtime/tensor/graph/source_builder.h"

namespace ropewalk::tensor::graph {
namespace {

using testing::HasSubstr;

const Spec kRow = F32({16});

std::string Refusal(std::vector<SourceFunction> functions) {
  const Status status = Compile({std::move(functions), {}}, {}, Unlimited()).status();
  EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
  return std::string(status.message());
}

std::string MainRefusal(std::vector<SourceOp> ops) {
  return Refusal({Func("main", {kRow}, std::move(ops), kRow)});
}

// f0 negates, and each later function calls the one before it `calls` times.
std::vector<SourceFunction> Tower(int height, int calls) {
  std::vector<SourceFunction> functions = {Func("f0", {kRow}, {{"negate", {Arg(0)}}}, kRow)};
  for (int level = 1; level <= height; ++level) {
    std::vector<SourceOp> ops(calls);
    for (int i = 0; i < calls; ++i) {
      ops[i] = CallOf(functions.back().name, {i == 0 ? Arg(0) : Out(i - 1)});
    }
    functions.push_back(
        Func(level == height ? "main" : fmt::format("f{}", level), {kRow}, ops, kRow));
  }
  return functions;
}

TEST(Verify, NamesTheFunctionTheOpAndTheValue) {
  EXPECT_THAT(MainRefusal({{"negate", {Arg(1)}}}), HasSubstr("main, op 0: there is no argument 1"));
  EXPECT_THAT(MainRefusal({{"negate", {Out(0)}}}), HasSubstr("op 0 is not an earlier op"));
  EXPECT_THAT(MainRefusal({{"negate", {Arg(0)}}, {"negate", {Out(0, 1)}}}),
              HasSubstr("main, op 1: op 0 has no result 1"));
  EXPECT_THAT(MainRefusal({{"negate", {Operand::Bound(0)}}}), HasSubstr("no bound tensor 0"));
  EXPECT_THAT(MainRefusal({{"frobnicate", {Arg(0)}}}), HasSubstr("frobnicate"));
  EXPECT_THAT(MainRefusal({{"sum", {Arg(0)}}}),
              HasSubstr("result 0 is declared as f32[16], but is f32[]"));
  EXPECT_THAT(MainRefusal({CallOf("absent", {Arg(0)})}), HasSubstr("no function \"absent\""));
  EXPECT_THAT(MainRefusal({{"all_reduce", {Arg(0)}, {{"axis", 0}}}}), HasSubstr("no option"));
}

TEST(Verify, ChecksDeclarations) {
  const SourceFunction main = Func("main", {kRow}, {CallOf("f", {Arg(0)})}, kRow);
  EXPECT_THAT(Refusal({Func("f", {kRow}, {}, kRow)}), HasSubstr("no function main"));
  EXPECT_THAT(Refusal({main, main}), HasSubstr("two functions are named main"));
  EXPECT_THAT(Refusal({Func("a\nb", {kRow}, {}, kRow)}), HasSubstr("a name has 1 to 64"));
  EXPECT_THAT(Refusal({main, Func("f", {F32({3})}, {}, F32({3}))}),
              HasSubstr("argument 0 of f is f32[3], but it was given f32[16]"));
  EXPECT_THAT(Refusal({Func("main", {F32({-1})}, {}, F32({-1}))}), HasSubstr("-1"));
}

TEST(Verify, RefusesRecursionThroughCallsAndThroughMap) {
  const Spec scalar = F32({});
  EXPECT_THAT(
      Refusal({Func("main", {kRow}, {}, kRow), Func("f", {scalar}, {CallOf("g", {Arg(0)})}, scalar),
               Func("g", {scalar}, {{"map", {Arg(0)}, {{"function", "f"}}}}, scalar)}),
      HasSubstr("recursion is not allowed: f -> g -> f"));
  EXPECT_THAT(MainRefusal({CallOf("main", {Arg(0)})}), HasSubstr("main is public"));
}

TEST(Verify, LimitsDepthAndSize) {
  EXPECT_TRUE(Verify({Tower(kMaxCallDepth, 1), {}}, 1).ok());
  EXPECT_THAT(Refusal(Tower(kMaxCallDepth + 1, 1)), HasSubstr("nest more than 32 deep"));
  EXPECT_THAT(MainRefusal(std::vector<SourceOp>(kMaxOps + 1, {"negate", {Arg(0)}})),
              HasSubstr("over 65536 ops"));
}

TEST(Inline, LeavesOnlyMainAndTheFunctionsThatOpsTake) {
  const Spec scalar = F32({});
  Module module =
      Verified({Func("main", {kRow},
                     {CallOf("twice", {Arg(0)}), {"map", {Out(0)}, {{"function", "each"}}}}, kRow),
                Func("twice", {kRow}, {CallOf("once", {Arg(0)}), CallOf("once", {Out(0)})}, kRow),
                Func("once", {kRow}, {{"exp", {Arg(0)}}}, kRow),
                Func("each", {scalar}, {CallOf("same", {Arg(0)}), {"sin", {Out(0)}}}, scalar),
                Func("same", {scalar}, {}, scalar)});
  ASSERT_TRUE(Inline(module).ok());
  EXPECT_EQ(Print(module), R"(func @main(%0: f32[16]) -> (f32[16]) {
  %1 = exp(%0) : f32[16]
  %2 = exp(%1) : f32[16]
  %3 = map(%2, function=@each) : f32[16]
  return %3
}

private func @each(%0: f32[]) -> (f32[]) {
  %1 = sin(%0) : f32[]
  return %1
}
)");
}

TEST(Inline, RefusesGrowthWithoutBuildingIt) {
  EXPECT_THAT(Refusal(Tower(32, 8)),
              HasSubstr("with its calls inlined, the module has over 65536"));
}

TEST(MergeDuplicates, NeedsTheSameOpInputsOptionsAndBits) {
  Function main = Main({kRow},
                       {{"add", {Arg(0), Number(0.0f)}},
                        {"add", {Arg(0), Number(0.0f)}},
                        {"add", {Arg(0), Number(-0.0f)}},
                        {"sort", {Out(0)}},
                        {"sort", {Out(1)}},
                        {"sort", {Out(1)}, {{"direction", "desc"}}},
                        {"min", {Out(3), Out(4)}}},
                       kRow);
  MergeDuplicates(main);
  EXPECT_EQ(Names(main), "literal add literal add sort sort min");
  EXPECT_THAT(Text(main), HasSubstr("min(%5, %5)"));
}

TEST(FoldConstants, ComputesWhatLiteralsDetermine) {
  Function main =
      Main({kRow},
           {{"add", {Number(2), Number(3)}}, {"negate", {Out(0)}}, {"multiply", {Arg(0), Out(1)}}},
           kRow);
  ASSERT_TRUE(FoldConstants(main, Unlimited()).ok());
  RemoveDeadCode(main);
  ASSERT_EQ(Names(main), "literal multiply");
  EXPECT_EQ(*main.nodes[0].literal.data<float>(), -5);
}

TEST(FoldConstants, LeavesLargeValuesAndFailingOps) {
  const Spec large = {Type::kS32, {kMaxFoldedValueBytes}};
  const Operand zero = Literal<int32_t>({Type::kS32, {}}, {0});
  Function main = Main({},
                       {{"iota", {}, {{"shape", large.shape}}},
                        {"quotient", {zero, zero}},
                        {"add", {Out(0), Out(1)}}},
                       large);
  ASSERT_TRUE(FoldConstants(main, Unlimited()).ok());
  EXPECT_EQ(Names(main), "iota literal literal quotient add");
  const Context cancelled(HostDevice(), Context::Clock::time_point::max(), [] { return true; });
  EXPECT_TRUE(absl::IsCancelled(FoldConstants(main, cancelled)));
}

TEST(RemoveDeadCode, DropsOpsAndTheFunctionsThatOnlyTheyNamed) {
  Module module = Verified(
      {Func("main", {kRow}, {CallOf("f", {Arg(0)}), {"exp", {Out(0)}}, {"sin", {Arg(0)}}}, kRow),
       Func("f", {kRow}, {}, kRow)});
  RemoveDeadCode(module);
  ASSERT_EQ(module.functions.size(), 1);
  EXPECT_EQ(Names(module.main()), "sin");
}

Function Rewritten(const char* op, Type input, Type output, Options options) {
  Function main = Main({{input, {2, 3, 4}}, {input, {2, 4, 5}}},
                       {{op, {Arg(0), Arg(1)}, std::move(options)}}, {output, {2, 3, 5}});
  EXPECT_TRUE(RewriteMatmul(main).ok());
  return main;
}

TEST(RewriteMatmul, GoesThroughTheWideAccumulatorOfEachType) {
  using enum Type;
  const struct {
    Type input, accumulator, output;
    const char* names;
  } cases[] = {{kS8, kS32, kS8, "matmul rescale"},   {kS8, kS32, kS16, "matmul rescale"},
               {kS8, kS32, kS32, "matmul"},          {kS16, kS64, kS16, "matmul rescale"},
               {kF16, kF32, kF16, "matmul as_type"}, {kBF16, kF32, kBF16, "matmul as_type"},
               {kF32, kF32, kF32, "matmul"}};
  for (const auto& c : cases) {
    const Function main = Rewritten("batch_matmul", c.input, c.output, {{"type", c.output}});
    EXPECT_EQ(Names(main), c.names);
    EXPECT_EQ(main.values[main.nodes[0].outputs[0]].type, c.accumulator);
    EXPECT_EQ(main.nodes.back().outputs, main.results);
  }
}

TEST(RewriteMatmul, CombinesTheScalesAndPlacesTheZeroPoints) {
  const Function main = Rewritten("batch_matmul", Type::kS8, Type::kS8,
                                  {{"a_scale", 0.5},
                                   {"b_scale", 0.25},
                                   {"output_scale", 2.0},
                                   {"a_zero_point", -3},
                                   {"output_zero_point", 7}});
  EXPECT_THAT(Text(main), HasSubstr("matmul(%0, %1, a_zero_point=-3)"));
  EXPECT_THAT(Text(main), HasSubstr("rescale(%2, output_zero_point=7, scale=0.0625, type=\"s8\")"));
}

TEST(RewriteMatmul, TakesAFloatDotOfTheSameFormButNoIntegerOne) {
  const Options batched = {{"batch_axes1", Ints{0}},
                           {"batch_axes2", Ints{0}},
                           {"contract_axes1", Ints{-1}},
                           {"contract_axes2", Ints{1}}};
  EXPECT_EQ(Names(Rewritten("dot", Type::kF16, Type::kF16, batched)), "matmul as_type");
  EXPECT_EQ(Names(Rewritten("dot", Type::kS8, Type::kS8, batched)), "dot");
}

Function Fused(std::vector<Spec> arguments, std::vector<SourceOp> ops) {
  Function main = Main(std::move(arguments), std::move(ops), kRow);
  FuseElementwise(main);
  RemoveDeadCode(main);
  return main;
}

TEST(FuseElementwise, MergesADiamondWithItsScalars) {
  const Function main = Fused(
      {kRow}, {{"exp", {Arg(0)}}, {"add", {Out(0), Number(1)}}, {"divide", {Out(0), Out(1)}}});
  ASSERT_EQ(Names(main), "fused");
  EXPECT_EQ(main.nodes[0].inputs, std::vector<ValueId>{0});
  EXPECT_THAT(Text(main), HasSubstr("$2 = add($0, $1)\n    $3 = divide($0, $2)\n"));
}

TEST(FuseElementwise, StopsAtAValueThatOthersReadOrThatIsBroadcast) {
  EXPECT_EQ(Names(Fused({kRow}, {{"exp", {Arg(0)}},
                                 {"sum", {Out(0)}},
                                 {"sqrt", {Out(1)}},
                                 {"divide", {Out(0), Out(2)}},
                                 {"negate", {Out(3)}}})),
            "exp sum sqrt fused");
}

TEST(FuseElementwise, CutsChainsAtAProgramsLimits) {
  std::vector<SourceOp> long_chain = {{"sin", {Arg(0)}}};
  for (int i = 0; i < 63; ++i) long_chain.push_back({"sin", {Out(i)}});
  EXPECT_EQ(Names(Fused({kRow}, long_chain)), "fused fused");
  std::vector<SourceOp> wide_chain = {{"add", {Arg(0), Arg(1)}}};
  for (int i = 0; i < 10; ++i) wide_chain.push_back({"add", {Out(i), Arg(i + 2)}});
  EXPECT_EQ(Names(Fused(std::vector(12, kRow), wide_chain)), "fused fused");
}

TEST(HoistToLoad, TakesWhatNoArgumentAffectsUnlessItGrows) {
  const Spec half = {Type::kF16, {16}};
  Function main = Main({kRow},
                       {{"reverse", {Operand::Bound(0)}},
                        {"as_type", {Out(0)}, {{"type", "f32"}}},
                        {"add", {Arg(0), Out(1)}}},
                       kRow, {half});
  HoistToLoad(main);
  std::vector<bool> at_load(main.nodes.size());
  for (size_t i = 0; i < at_load.size(); ++i) at_load[i] = main.nodes[i].at_load;
  EXPECT_EQ(at_load, (std::vector{true, true, false, false}));
}

TEST(HoistToLoad, KeepsNoMoreThanTwiceTheWeights) {
  for (const int variants : {2, 3}) {
    std::vector<SourceOp> ops;
    for (int i = 0; i < variants; ++i) {
      ops.push_back({std::array{"sin", "cos", "exp"}[i], {Operand::Bound(0)}});
      ops.push_back({"add", {i == 0 ? Arg(0) : Out(2 * i - 1), Out(2 * i)}});
    }
    Function main = Main({kRow}, ops, kRow, {kRow});
    HoistToLoad(main);
    EXPECT_EQ(main.nodes[1].at_load, variants == 2);
  }
}

TEST(PlanBuffers, AChainNeedsTwoBuffersOrOneInPlace) {
  for (const auto& [op, buffers] : {std::pair{"reverse", 2}, {"exp", 1}}) {
    std::vector<SourceOp> ops = {{op, {Arg(0)}}};
    for (int i = 0; i < 9; ++i) ops.push_back({op, {Out(i)}});
    const BufferPlan plan = PlanBuffers(Main({kRow}, ops, kRow)).value();
    EXPECT_EQ(plan.arena_bytes, buffers * kRow.bytes());
    EXPECT_EQ(plan.result_bytes, kRow.bytes());
  }
}

TEST(PlanBuffers, RefusesSizesThatAddUpPastTheLimit) {
  const Spec huge = {Type::kU8, {kMaxBytes}};
  const Function main = Main({huge}, {{"reverse", {Arg(0)}}, {"reverse", {Out(0)}}}, huge);
  EXPECT_TRUE(absl::IsResourceExhausted(PlanBuffers(main).status()));
}

// Plays a plan with a mark for each byte: every read must find the value that it names.
TEST(PlanBuffers, NoValueIsOverwrittenBeforeItsLastRead) {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    Function main{"main", true, {kRow}, 1};
    const auto pick = [&] { return static_cast<ValueId>(random() % main.values.size()); };
    for (int i = 0; i < 40; ++i) {
      const char* name = std::array{"reshape", "add", "concatenate"}[random() % 3];
      const ValueId first = pick();
      Node node{.op = &KnownOp(name), .inputs = {first, pick()}};
      const bool same_size = !node.Is("concatenate");
      main.Add(node, same_size ? Spec(main.values[first]) : F32({static_cast<int>(random() % 70)}));
    }
    main.results = {pick(), pick()};
    const BufferPlan plan = PlanBuffers(main).value();

    std::vector<ValueId> memory(plan.arena_bytes, -1), owners(main.values.size());
    const auto bytes_of = [&](ValueId id) {
      if (plan.offsets[id] == BufferPlan::kNotInArena) return std::span<ValueId>();
      EXPECT_EQ(plan.offsets[id] % 64, 0);
      EXPECT_LE(plan.offsets[id] + main.values[id].bytes(), plan.arena_bytes);
      return std::span(memory).subspan(plan.offsets[id], main.values[id].bytes());
    };
    const auto intact = [&](const Node& node) {
      return std::ranges::all_of(node.inputs, [&](ValueId id) {
        return std::ranges::all_of(bytes_of(owners[id]),
                                   [&](ValueId m) { return m == owners[id]; });
      });
    };
    for (const Node& node : main.nodes) {
      ASSERT_TRUE(intact(node)) << round;
      const ValueId output = node.outputs[0];
      owners[output] = node.Is("reshape") ? owners[node.inputs[0]] : output;
      std::ranges::fill(bytes_of(output), output);
      ASSERT_TRUE(node.Is("add") || intact(node)) << round;
    }
    for (const ValueId result : main.results) ASSERT_TRUE(bytes_of(owners[result]).empty());
  }
}

Function Partitioned(std::vector<SourceOp> ops, Spec result, std::vector<Spec> weights) {
  Function main = Main({F32({3, 8})}, std::move(ops), std::move(result), std::move(weights));
  Partition(main, 2);
  RemoveDeadCode(main);
  return main;
}

TEST(Partition, SplitsAnMlpByColumnsThenRowsWithOneCollective) {
  const Function main = Partitioned({{"dot", {Arg(0), Operand::Bound(0)}},
                                     {"tanh", {Out(0)}},
                                     {"dot", {Out(1), Operand::Bound(1)}}},
                                    F32({3, 8}), {F32({8, 32}), F32({32, 8})});
  EXPECT_EQ(Text(main), R"(func @main(%0: f32[3, 8]) -> (f32[3, 8]) {
  %1 = bound(0) : f32[8, 32]
  %2 = shard(%1, axis=1) : f32[8, 16]
  %3 = dot(%0, %2) : f32[3, 16]
  %4 = tanh(%3) : f32[3, 16]
  %5 = bound(1) : f32[32, 8]
  %6 = shard(%5, axis=0) : f32[16, 8]
  %7 = dot(%4, %6) : f32[3, 8]
  %8 = all_reduce(%7, across=partitions) : f32[3, 8]
  return %8
}
)");
}

TEST(Partition, GathersBeforeAnOpThatNeedsTheSplitAxis) {
  EXPECT_EQ(Names(Partitioned({{"dot", {Arg(0), Operand::Bound(0)}}, {"softmax", {Out(0)}}},
                              F32({3, 4}), {F32({8, 4})})),
            "bound shard dot all_gather softmax");
}

TEST(Partition, CutsAWeightBeforeConvertingIt) {
  EXPECT_EQ(Names(Partitioned({{"as_type", {Operand::Bound(0)}, {{"type", "f32"}}},
                               {"transpose", {Out(0)}},
                               {"dot", {Arg(0), Out(1)}}},
                              F32({3, 4}), {{Type::kF16, {4, 8}}})),
            "bound shard as_type transpose dot all_gather");
}

TEST(Partition, FallsBackToTheInnerAxisWhenColumnsDoNotDivide) {
  EXPECT_EQ(Names(Partitioned({{"dot", {Arg(0), Operand::Bound(0)}}}, F32({3, 5}), {F32({8, 5})})),
            "bound shard shard dot all_reduce");
}

TEST(CompileCache, HitsOnlyForAnEqualModuleWithEqualOptionsInTheSameScope) {
  const auto adding = [](float number) {
    return SourceModule{{Func("main", {kRow}, {{"add", {Arg(0), Number(number)}}}, kRow)}, {}};
  };
  const auto hits = [&](CompileCache& cache, float number, bool spmd = false,
                        const char* scope = "") {
    return cache.Compile(adding(number), {.use_spmd = spmd}, scope, Unlimited()).value().was_cached;
  };
  CompileCache cache(16 << 10);
  EXPECT_FALSE(hits(cache, 0.0f));
  EXPECT_TRUE(hits(cache, 0.0f));
  EXPECT_FALSE(hits(cache, -0.0f));
  EXPECT_FALSE(hits(cache, 0.0f, true));
  EXPECT_FALSE(hits(cache, 0.0f, false, "other"));
  for (int i = 1; i < 50; ++i) {
    EXPECT_FALSE(hits(cache, i));
    EXPECT_TRUE(hits(cache, 0.0f)) << "the one in use stays";
  }
  EXPECT_FALSE(hits(cache, 1));
}

TEST(Print, CutsALongModuleAtALine) {
  const std::string text =
      Text(Main({kRow}, std::vector<SourceOp>(40'000, {"negate", {Arg(0)}}), kRow));
  EXPECT_LE(text.size(), kMaxTextBytes);
  EXPECT_THAT(text, testing::EndsWith("f32[16]\n...\n"));
}

}  // namespace
}  // namespace ropewalk::tensor::graph
