#include "runtime/engine/scheduler.h"

#include <gmock/gmock.h>

#include <deque>
#include <set>

#include "tests/support/device_rows.h"

namespace ropewalk {
namespace {

using testing::ElementsAre;
using testing::Pair;

// Stands in for the model: a sequence whose gap closes gains a token.
class Simulation {
 public:
  Simulation(int pages, int budget, int max_sequences, int groups = 1)
      : scheduler(PagePool(pages, groups), budget, max_sequences) {}

  Sequence& Add(int prompt, int priority = 0) {
    sequences.push_back({.tokens = std::vector(prompt, 0), .priority = priority});
    scheduler.Add(sequences.back());
    return sequences.back();
  }

  // Returns each chunk's arrival number and size.
  std::vector<std::pair<int, int>> Step() {
    std::vector<std::pair<int, int>> chunks;
    const StepPlan& plan = scheduler.Plan();
    preemptions += plan.preemptions;
    for (const auto& [sequence, tokens] : plan.chunks) {
      chunks.emplace_back(sequence->arrival, tokens);
      sequence->num_computed += tokens;
      if (sequence->gap() == 0) sequence->tokens.push_back(0);
    }
    return chunks;
  }

  std::deque<Sequence> sequences;
  Scheduler scheduler;
  int preemptions = 0;
};

TEST(Scheduler, ALongPromptIsChunkedAroundRunningStreams) {
  Simulation simulation(100, 16, 8);
  simulation.Add(3);
  simulation.Add(30);
  simulation.Add(5);
  EXPECT_THAT(simulation.Step(), ElementsAre(Pair(0, 3), Pair(1, 13)));
  EXPECT_THAT(simulation.Step(), ElementsAre(Pair(0, 1), Pair(1, 15)));
  EXPECT_THAT(simulation.Step(), ElementsAre(Pair(0, 1), Pair(1, 2), Pair(2, 5)));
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

TEST(Scheduler, RandomLoadsKeepEveryLimitAndLeakNoPage) {
  for (int seed = 0; seed < 40; ++seed) {
    Random random(seed);
    const int groups = Between(random, 1, 3);
    const int pages = groups * Between(random, 4, 12);
    const int budget = Between(random, 4, 80);
    const int max_sequences = Between(random, 1, 4);
    Simulation simulation(pages, budget, max_sequences, groups);
    std::set<Sequence*> open;
    for (int step = 0; step < 100 || !open.empty(); ++step) {
      ASSERT_LT(step, 100000) << "no progress";
      if (step < 100 && Between(random, 0, 4) == 0) {
        open.insert(&simulation.Add(Between(random, 1, 120), Between(random, 0, 2)));
      }
      bool any_ready = false;
      for (Sequence& sequence : simulation.sequences) {
        if (Between(random, 0, sequence.paused ? 5 : 200) == 0) sequence.paused = !sequence.paused;
        any_ready |= !sequence.paused && open.contains(&sequence);
      }
      const auto chunks = simulation.Step();
      ASSERT_EQ(chunks.empty(), !any_ready);
      ASSERT_LE(chunks.size(), max_sequences);
      int tokens = 0;
      for (const auto& chunk : chunks) tokens += chunk.second;
      ASSERT_LE(tokens, budget);

      std::set<PageId> held;
      for (const Sequence* sequence : open) {
        for (const std::vector<PageId>& table : sequence->pages) {
          ASSERT_GE(std::ssize(table) * kPageTokens, sequence->num_computed);
          for (const PageId page : table) ASSERT_TRUE(held.insert(page).second);
        }
      }
      ASSERT_EQ(held.size() + simulation.scheduler.pool().free_pages(), pages);
      std::erase_if(open, [&](Sequence* sequence) {
        if (sequence->size() == 128) simulation.scheduler.Remove(*sequence);
        return sequence->size() == 128;
      });
    }
    EXPECT_EQ(simulation.scheduler.pool().free_pages(), pages);
  }
}

}  // namespace
}  // namespace ropewalk
