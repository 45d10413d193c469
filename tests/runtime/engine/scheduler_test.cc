#include "runtime/engine/scheduler.h"

#include <gmock/gmock.h>

#include <cstring>
#include <deque>
#include <map>

#include "tests/support/device_rows.h"

namespace ropewalk::engine {
namespace {

using testing::ElementsAre;
using testing::Pair;

// Stands in for the model. A page's slot holds a hash of all that its token saw, so a wrong, stale
// or missing page changes the tokens that follow.
class Simulation {
 public:
  Simulation(int pages, int budget, int max_sequences, std::vector<int> windows = {0},
             bool reuse = false, int spilled_pages = 0)
      : cache({pages, windows, reuse, "", MakeSpill(spilled_pages)}),
        scheduler(cache, budget, max_sequences),
        windows_(std::move(windows)),
        slots_(pages) {}

  Sequence& Add(int prompt, int priority = 0, const std::string& tenant = "",
                bool outranks = false) {
    return Add(std::vector(prompt, 0), {}, priority, tenant, outranks);
  }

  Sequence& Add(std::vector<TokenId> prompt, kv::ShiftRule shift, int priority = 0,
                const std::string& tenant = "", bool outranks = false) {
    Sequence& sequence = sequences.emplace_back();
    sequence.tokens = std::move(prompt);
    sequence.prompt_size = sequence.size();
    sequence.shift = shift;
    sequence.priority = priority;
    sequence.rank = outranks ? priority : 0;
    sequence.tenant = tenant;
    scheduler.Add(sequence);
    return sequence;
  }

  // Returns the place in `sequences` and the size of each chunk.
  std::vector<std::pair<int, int>> Step(int stream_rows = Pacer::kUnlimited) {
    std::vector<std::pair<int, int>> chunks;
    const StepPlan& plan = scheduler.Plan(stream_rows);
    preemptions += static_cast<int>(plan.preempted.size());
    for (const StepPlan::Chunk& chunk : plan.chunks) {
      Sequence& sequence = *chunk.sequence;
      const auto place = std::ranges::find(sequences, &sequence, [](auto& s) { return &s; });
      chunks.emplace_back(place - sequences.begin(), chunk.tokens);
      uint64_t state = 0;
      for (int index = chunk.first; index < chunk.end(); ++index) state = Compute(sequence, index);
      if (chunk.end() == sequence.size()) sequence.tokens.push_back(static_cast<int>(state >> 54));
    }
    for (const StepPlan::Chunk& chunk : plan.chunks) cache.Advance(*chunk.sequence, chunk.end());
    return chunks;
  }

  std::deque<Sequence> sequences;
  kv::KvCache cache;
  Scheduler scheduler;
  int preemptions = 0;

 private:
  using Page = std::array<uint64_t, kPageTokens>;

  std::unique_ptr<kv::Spill> MakeSpill(int pages) {
    if (pages == 0) return nullptr;
    const auto download = [this](int, PageId page, std::span<std::byte> bytes) {
      return std::memcpy(bytes.data(), &slots_[page], sizeof(Page)) != nullptr;
    };
    const auto upload = [this](int, std::span<const std::byte> bytes, PageId page) {
      std::memcpy(&slots_[page], bytes.data(), sizeof(Page));
    };
    return std::make_unique<kv::Spill>(kv::SpillOptions{
        {kv::store::MakeMemoryStore(pages * int64_t{424})}, sizeof(Page), download, upload});
  }

  // Reads what the kernels' own Sight says that a token sees.
  uint64_t Compute(const Sequence& sequence, int index) {
    uint64_t state = sequence.tokens[index] + 1;
    for (size_t group = 0; group < windows_.size(); ++group) {
      const auto slot = [&](int position) -> uint64_t& {
        return slots_.at(sequence.tables[group].pages.at(position / kPageTokens))
            .at(position % kPageTokens);
      };
      const int dropped = sequence.shift.DroppedAt(index);
      const Sight sight = {dropped > 0 ? sequence.shift.kept : 0, dropped, windows_[group]};
      for (const KeySpan span : {sight.Kept(index), sight.Recent(index).Within(0, index)}) {
        for (int position = span.begin; position < span.end; ++position) {
          state = (state ^ state >> 29 ^ slot(position)) * 0x9E3779B97F4A7C15;
        }
      }
      slot(index) = state;
    }
    return state;
  }

  std::vector<int> windows_;
  std::vector<Page> slots_;
};

TEST(KvCache, APrefixLargerThanTheBoundOnReadsComesBackWhole) {
  constexpr int64_t kPageBytes = 24 << 20;
  const std::shared_ptr<kv::store::PageStore> store = kv::store::MakeMemoryStore(6 * kPageBytes);
  const auto new_cache = [&] {
    return kv::KvCache({.pages = 6,
                        .spill = std::make_unique<kv::Spill>(kv::SpillOptions{
                            {store}, kPageBytes, [](auto...) { return true; }, [](auto...) {}})});
  };
  const auto compute = [](kv::KvCache& cache, TokenId token) {
    kv::KvSequence sequence = {.tokens = std::vector(161, token), .prompt_size = 161};
    cache.Reuse(sequence);
    cache.Advance(sequence, cache.Grow(sequence, 161, cache.pool().available()));
    cache.Release(sequence);
    return sequence.num_reused;
  };
  kv::KvCache full = new_cache();
  compute(full, 1);
  compute(full, 2);
  kv::KvCache empty = new_cache();
  EXPECT_EQ(compute(empty, 1), 160);
  EXPECT_EQ(empty.pool().used(), 0);
}

TEST(Scheduler, CutsAPromptShortOnlyWhileAStreamWaits) {
  Simulation simulation(100, 128, 8);
  simulation.Add(100);
  EXPECT_THAT(simulation.Step(20), ElementsAre(Pair(0, 100)));
  simulation.Add(300);
  EXPECT_THAT(simulation.Step(20), ElementsAre(Pair(0, 1), Pair(1, 19)));
  EXPECT_THAT(simulation.Step(0), ElementsAre(Pair(0, 1), Pair(1, 9)));
  EXPECT_THAT(simulation.Step(), ElementsAre(Pair(0, 1), Pair(1, 127)));
}

// The time of a step once the pacer has settled, on a machine with these costs.
double SettledSeconds(Pacer& pacer, double fixed, double each_row) {
  pacer.Observe(1, fixed + each_row);
  for (int step = 0; step < 20; ++step)
    pacer.Observe(pacer.rows(), fixed + each_row * pacer.rows());
  return fixed + each_row * pacer.rows();
}

TEST(Pacer, FindsTheRowsThatFitTheTargetAndFollowsAChange) {
  Pacer pacer(100);
  EXPECT_NEAR(SettledSeconds(pacer, 0.01, 0.001), 0.1, 0.002);
  EXPECT_NEAR(SettledSeconds(pacer, 0.01, 0.003), 0.1, 0.004);
  pacer.Observe(1, 0.013);
  EXPECT_GE(pacer.rows(), 29);
}

TEST(Pacer, KeepsStepsWorthTheirWeightsOnASlowMachine) {
  Pacer pacer(100);
  EXPECT_NEAR(SettledSeconds(pacer, 0.5, 0.01), 1.53, 0.02);
}

TEST(Pacer, WithoutATargetGivesAQuickerModelShorterSteps) {
  const auto settled = [](double fixed, double each_row) {
    Pacer pacer(std::nullopt);
    return SettledSeconds(pacer, fixed, each_row);
  };
  EXPECT_NEAR(settled(0.001, 0.0001), 0.025, 0.001);
  EXPECT_NEAR(settled(0.009, 0.001), 0.06, 0.002);
  EXPECT_NEAR(settled(0.024, 0.001), 0.1, 0.002);
  EXPECT_NEAR(settled(0.5, 0.01), 1.53, 0.02);
}

TEST(Pacer, SetsNoLimitWithATargetOfZero) {
  Pacer pacer(0);
  pacer.Observe(1, 10);
  EXPECT_EQ(pacer.rows(), Pacer::kUnlimited);
}

TEST(Scheduler, ALongPromptIsChunkedAroundRunningStreams) {
  Simulation simulation(100, 16, 8);
  simulation.Add(3);
  simulation.Add(30);
  simulation.Add(5);
  EXPECT_THAT(simulation.Step(), ElementsAre(Pair(0, 3), Pair(1, 13)));
  EXPECT_THAT(simulation.Step(), ElementsAre(Pair(0, 1), Pair(1, 15)));
  EXPECT_THAT(simulation.Step(), ElementsAre(Pair(0, 1), Pair(1, 2), Pair(2, 5)));
}

TEST(Scheduler, WholeSequencesAreNeverCutAndTenantsTakeTurns) {
  Simulation simulation(100, 64, 8);
  for (const int tokens : {30, 1, 30, 64}) simulation.Add(tokens, 0, "a").whole = true;
  simulation.Add(20, 0, "b").whole = true;
  const auto step = [&] {
    const auto chunks = simulation.Step(/*stream_rows=*/0);
    for (const auto& chunk : chunks) simulation.scheduler.Remove(simulation.sequences[chunk.first]);
    return chunks;
  };
  EXPECT_THAT(step(), ElementsAre(Pair(0, 30), Pair(1, 1), Pair(4, 20)));
  EXPECT_THAT(step(), ElementsAre(Pair(2, 30)));
  EXPECT_THAT(step(), ElementsAre(Pair(3, 64)));
}

TEST(Scheduler, AnUrgentPromptGoesFirstButLeavesEachStreamAToken) {
  Simulation simulation(100, 16, 8);
  simulation.Add(1);
  simulation.Step();
  simulation.Add(100, /*priority=*/1);
  EXPECT_THAT(simulation.Step(), ElementsAre(Pair(1, 15), Pair(0, 1)));
}

TEST(Scheduler, OutOfPagesItPreemptsTheNewestOfTheLowestPriority) {
  Simulation simulation(3, 512, 8);
  simulation.Add(5);
  const Sequence& newest_low = simulation.Add(5);
  simulation.Add(32, /*priority=*/1);
  simulation.Step();
  EXPECT_THAT(simulation.Step(), ElementsAre(Pair(2, 1), Pair(0, 1)));
  EXPECT_EQ(newest_low.num_computed, 0);
  simulation.scheduler.Remove(simulation.sequences[2]);
  EXPECT_THAT(simulation.Step(), ElementsAre(Pair(0, 1), Pair(1, 6)));
}

TEST(Scheduler, PreemptsForANewcomerOnlyIfThatLetsItIn) {
  Simulation simulation(4, 512, 8);
  simulation.Add(40, /*priority=*/2);
  simulation.Add(5);
  simulation.Step();
  Sequence& too_large = simulation.Add(90, /*priority=*/1);
  simulation.Step();
  EXPECT_EQ(simulation.preemptions, 0);
  simulation.scheduler.Remove(too_large);
  simulation.Add(60, /*priority=*/1);
  EXPECT_THAT(simulation.Step(), ElementsAre(Pair(0, 1), Pair(3, 60)));
  EXPECT_EQ(simulation.preemptions, 1);
}

TEST(Scheduler, APausedSequenceKeepsItsPagesUntilAnotherNeedsItsPlace) {
  Simulation simulation(10, 512, 1);
  Sequence& slow = simulation.Add(5, /*priority=*/9);
  simulation.Step();
  slow.paused = true;
  EXPECT_THAT(simulation.Step(), ElementsAre());
  EXPECT_EQ(slow.num_computed, 5);
  simulation.Add(2);
  EXPECT_THAT(simulation.Step(), ElementsAre(Pair(1, 2)));
}

TEST(Scheduler, SequencesThatArriveTogetherComputeACommonPrefixOnce) {
  Simulation simulation(7, 512, 8, {0}, /*reuse=*/true);
  for (int i = 0; i < 4; ++i) simulation.Add(100);
  EXPECT_THAT(simulation.Step(), ElementsAre(Pair(0, 100)));
  EXPECT_THAT(simulation.Step(), ElementsAre(Pair(0, 1), Pair(1, 4), Pair(2, 4), Pair(3, 4)));
  EXPECT_EQ(simulation.cache.pool().used(), 3 + 4);
}

TEST(Scheduler, TheLeastRecentlyUsedPrefixIsEvictedFromItsEnd) {
  Simulation simulation(7, 512, 8, {0}, /*reuse=*/true);
  const auto reused = [&](TokenId token) {
    Sequence& sequence = simulation.Add(std::vector(65, token), {});
    simulation.Step();
    simulation.scheduler.Remove(sequence);
    return sequence.num_reused;
  };
  for (const TokenId token : {1, 2, 3}) EXPECT_EQ(reused(token), 0);
  EXPECT_EQ(reused(1), 64);
  Sequence& small = simulation.Add(std::vector(33, 4), {});
  simulation.Step();
  simulation.scheduler.Remove(small);
  EXPECT_EQ(reused(1), 64);
  EXPECT_EQ(reused(3), 64);
  EXPECT_EQ(reused(2), 32);
}

TEST(Scheduler, AnEndlessAnswerKeepsAFixedNumberOfPages) {
  Simulation simulation(1000, 512, 8, {0}, /*reuse=*/true);
  simulation.Add(std::vector(40, 1), {.context = 128, .kept = 32});
  for (int step = 0; step < 5000; ++step) simulation.Step();
  EXPECT_EQ(simulation.cache.pool().used(), 4);
  EXPECT_LE(simulation.cache.pool().cached(), 6);
}

TEST(Scheduler, ANewTenantTakesItsShareOfThePlaces) {
  Simulation simulation(100, 16, 4);
  for (int i = 0; i < 8; ++i) simulation.Add(1, 0, "greedy");
  EXPECT_EQ(simulation.Step().size(), 4);
  for (int i = 0; i < 8; ++i) simulation.Add(1, 0, "late");
  for (int step = 0; step < 3; ++step) {
    EXPECT_THAT(simulation.Step(), ElementsAre(Pair(0, 1), Pair(1, 1), Pair(8, 1), Pair(9, 1)));
  }
  EXPECT_EQ(simulation.preemptions, 2);
  simulation.Add(1, /*priority=*/-1, "humble", /*outranks=*/true);
  EXPECT_THAT(simulation.Step(), ElementsAre(Pair(0, 1), Pair(1, 1), Pair(8, 1), Pair(9, 1)));
}

TEST(Scheduler, PriorityOrdersATenantsOwnSequencesUnlessItOutranksOthers) {
  for (const bool outranks : {false, true}) {
    Simulation simulation(100, 16, 4);
    for (int i = 0; i < 8; ++i) simulation.Add(1, /*priority=*/1 + i / 6, "pushy", outranks);
    simulation.Step();
    for (int i = 0; i < 8; ++i) simulation.Add(1, 0, "plain");
    const int last = outranks ? 0 : 8;
    EXPECT_THAT(simulation.Step(),
                ElementsAre(Pair(6, 1), Pair(7, 1), Pair(last, 1), Pair(last + 1, 1)));
  }
}

// The hog's context is the whole pool.
constexpr kv::ShiftRule kWholePool = {.context = 128, .kept = 32};

TEST(Scheduler, ATenantThatFillsThePoolGetsHalfOfTheTokens) {
  Simulation simulation(4, 512, 8, {0}, /*reuse=*/true);
  const Sequence& hog = simulation.Add(std::vector(100, 1), kWholePool, 0, "hog");
  for (int step = 0; step < 300; ++step) simulation.Step();
  int tokens[2] = {};
  Sequence* plain = nullptr;
  for (int step = 0; step < 20'000; ++step) {
    if (plain == nullptr) plain = &simulation.Add(10, 0, "plain");
    for (const auto& [place, count] : simulation.Step()) tokens[place == 0 ? 0 : 1] += count;
    if (plain->size() == 30) simulation.scheduler.Remove(*std::exchange(plain, nullptr));
  }
  EXPECT_NEAR(1.0 * tokens[1] / (tokens[0] + tokens[1]), 0.5, 0.1);
  EXPECT_GT(hog.size(), 500);
}

TEST(Scheduler, AShortSequenceGetsPastEndlessOnesOfItsOwnTenant) {
  for (const auto& [pages, places] : {std::pair{4, 8}, {100, 1}}) {
    Simulation simulation(pages, 512, places, {0}, /*reuse=*/true);
    const Sequence& hog = simulation.Add(std::vector(100, 1), kWholePool);
    simulation.Step();
    for (int round = 0; round < 3; ++round) {
      Sequence& brief = simulation.Add(10);
      for (int step = 0; step < Scheduler::kTurnSteps + 20 && brief.size() < 30; ++step)
        simulation.Step();
      ASSERT_EQ(brief.size(), 30);
      simulation.scheduler.Remove(brief);
    }
    EXPECT_GT(hog.size(), 2 * Scheduler::kTurnSteps);
  }
}

TEST(Scheduler, TwoThatEachNeedTheWholePoolBothGetOn) {
  for (const char* other : {"a", "b"}) {
    Simulation simulation(4, 8, 8);
    const Sequence& first = simulation.Add(std::vector(20'000, 1), kWholePool, 0, "a");
    const Sequence& second = simulation.Add(std::vector(20'000, 2), kWholePool, 0, other);
    for (int step = 0; step < 40'000; ++step) simulation.Step();
    EXPECT_GT(std::min(first.size(), second.size()), 20'000) << other;
  }
}

TEST(Scheduler, TenantsTakeTurnsAtASinglePlace) {
  Simulation simulation(100, 16, 1);
  for (const char* tenant : {"a", "a", "a", "b", "b", "c"}) simulation.Add(1, 0, tenant);
  std::vector<int> order;
  for (int i = 0; i < 6; ++i) {
    order.push_back(simulation.Step().at(0).first);
    simulation.scheduler.Remove(simulation.sequences[order.back()]);
  }
  EXPECT_THAT(order, ElementsAre(0, 3, 5, 1, 4, 2));
}

TEST(Scheduler, OneTenantsLongPromptDoesNotHoldUpAnothers) {
  Simulation simulation(1000, 130, 8);
  simulation.Add(5000, 0, "a");
  simulation.Add(5000, 0, "a");
  simulation.Add(500, 0, "b");
  EXPECT_THAT(simulation.Step(), ElementsAre(Pair(0, 65), Pair(2, 65)));
}

TEST(Scheduler, RandomLoadsKeepEveryLimitReadTheRightPagesAndLeakNone) {
  kv::KvEvents events;
  for (int seed = 0; seed < 90; ++seed) {
    SCOPED_TRACE(seed);
    check::Random random(seed);
    const int context = check::Between(random, 96, 400);
    const std::vector<std::vector<int>> kinds = {{0}, {0, 40}, {check::Between(random, 1, 190)}};
    const std::vector<int>& windows = kinds[seed % 3];
    int pages = seed % 2 * check::Between(random, 0, 20);
    for (const int window : windows) pages += kv::MostPagesInReach(window, context);
    const int budget = check::Between(random, 4, seed % 4 == 0 ? 40 : 400);
    const int max_sequences = check::Between(random, 1, 4);
    Simulation simulation(pages, budget, max_sequences, windows, /*reuse=*/seed % 7 != 0,
                          seed % 5 < 2 ? check::Between(random, 1, 40) : 0);
    std::map<Sequence*, std::vector<TokenId>> open;  // with the tokens that each must end with
    std::vector<TokenId> history(500, 1);

    for (int step = 0; step < 300 || !open.empty(); ++step) {
      ASSERT_LT(step, 100000) << "no progress";
      if (step < 300 && check::Between(random, 0, 20) == 0) {
        const bool shifts = check::Between(random, 0, 1) == 0;
        const kv::ShiftRule shift =
            shifts ? kv::ShiftRule{context, 32 * check::Between(random, 1, 2)} : kv::ShiftRule{};
        const int size =
            shifts ? check::Between(random, 2, 500) : check::Between(random, 2, context);
        const int prompt_size = std::max(1, size - check::Between(random, 1, 80));
        const std::vector prompt(history.begin(), history.begin() + prompt_size);
        Simulation alone(100, 512, 1, windows);
        const Sequence& expected = alone.Add(prompt, shift);
        while (expected.size() < size) alone.Step();
        if (check::Between(random, 0, 2) == 0) std::ranges::copy(expected.tokens, history.begin());
        const std::string tenant(1, static_cast<char>('a' + check::Between(random, 0, 2)));
        open[&simulation.Add(prompt, shift, check::Between(random, 0, 1), tenant, tenant == "a")] =
            expected.tokens;
      }
      bool any_ready = false;
      for (Sequence& sequence : simulation.sequences) {
        if (check::Between(random, 0, sequence.paused ? 5 : 200) == 0)
          sequence.paused = !sequence.paused;
        any_ready |= !sequence.paused && open.contains(&sequence);
      }
      const auto chunks = simulation.Step();
      ASSERT_EQ(chunks.empty(), !any_ready);
      ASSERT_LE(chunks.size(), max_sequences);
      int tokens = 0;
      for (const auto& chunk : chunks) {
        ASSERT_GT(chunk.second, 0);
        tokens += chunk.second;
      }
      ASSERT_LE(tokens, budget);

      std::map<PageId, int> holders;
      for (const auto& [sequence, expected] : open) {
        for (const kv::PageTable& table : sequence->tables) {
          for (const PageId page : table.pages) ++holders[page];
        }
      }
      holders.erase(kv::kNoPage);
      ASSERT_EQ(holders.size(), simulation.cache.pool().used());
      for (const auto& [page, count] : holders) {
        ASSERT_EQ(simulation.cache.pool().references(page), count);
      }
      std::erase_if(open, [&](const auto& entry) {
        const auto& [sequence, expected] = entry;
        if (sequence->tokens.size() < expected.size()) return false;
        EXPECT_EQ(sequence->tokens, expected);
        simulation.scheduler.Remove(*sequence);
        return true;
      });
    }
    EXPECT_EQ(simulation.cache.pool().available(), pages);
    const kv::KvEvents more = simulation.cache.TakeEvents();
    events.evicted += more.evicted;
    events.restored += more.restored;
  }
  EXPECT_GT(events.evicted, 500);
  EXPECT_GT(events.restored, 50);
}

}  // namespace
}  // namespace ropewalk::engine
