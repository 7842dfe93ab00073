#include "base/workers.h"

#include <latch>
#include <thread>
#include <vector>

#include "testing.h"

namespace onnxq {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

constexpr std::uint64_t kMegabyte = 1 << 20;

TEST(Workers, RunsEachJobOnceInEveryRound) {
  Workers workers(4, 8 * kMegabyte);
  for (const std::size_t size : {0, 1, 3, 1000}) {
    std::vector<int> runs(size);
    workers.for_each(size, [&](std::size_t index, unsigned) { ++runs[index]; });
    EXPECT_THAT(runs, Each(1));
  }
}

TEST(Workers, RunsJobsAtOnceWithTheCallerAsWorkerZero) {
  Workers workers(4, 8 * kMegabyte);
  std::latch all_started(4);
  std::vector<std::thread::id> threads(4);
  workers.for_each(4, [&](std::size_t, unsigned worker) {
    threads.at(worker) = std::this_thread::get_id();
    all_started.arrive_and_wait();
  });
  EXPECT_EQ(threads[0], std::this_thread::get_id());
  EXPECT_THAT(threads, Each(testing::Ne(std::thread::id())));
}

TEST(Workers, UsesFewerThreadsThanWouldOverrunTheBudget) {
  const Workers workers(16, kMegabyte);
  EXPECT_EQ(workers.count(), 2);
  EXPECT_EQ(workers.memory_each(), kMegabyte / 2);
  EXPECT_EQ(Workers(16, 0).count(), 1);
  EXPECT_GT(Workers(16, 0).memory_each(), 0);
}

TEST(Workers, RethrowsTheExceptionOfTheLowestIndexAndStaysUsable) {
  Workers workers(4, 8 * kMegabyte);
  for (int round = 0; round < 20; ++round) {
    std::latch all_started(4);
    const auto job = [&](std::size_t index, unsigned) {
      all_started.arrive_and_wait();
      if (index > 0) throw Error(Error::Kind::kInput, std::to_string(index));
    };
    EXPECT_EQ(refusal_of([&] { workers.for_each(4, job); }), "1 / ");
  }
}

TEST(Workers, StartsNoJobAfterOneHasThrown) {
  Workers workers(1, kMegabyte);
  std::vector<std::size_t> started;
  const auto job = [&](std::size_t index, unsigned) {
    started.push_back(index);
    if (index == 2) throw std::bad_alloc();
  };
  EXPECT_THROW(workers.for_each(10, job), std::bad_alloc);
  EXPECT_THAT(started, ElementsAre(0, 1, 2));
}

TEST(Workers, ReportsProgressUntilTheObserverCancels) {
  std::vector<std::pair<std::uint64_t, std::uint64_t>> reports;
  Workers workers(1, kMegabyte, [&](std::uint64_t done, std::uint64_t total) {
    reports.emplace_back(done, total);
    return reports.size() < 3;
  });
  workers.advance(99);
  workers.expect(25);
  const auto run = [&] { workers.for_each(10, [&](std::size_t, unsigned) { workers.advance(10); }); };
  EXPECT_THAT(refusal_of(run, Error::Kind::kCancelled), HasSubstr("interrupted"));
  EXPECT_THAT(reports, ElementsAre(Pair(10, 25), Pair(20, 25), Pair(25, 25)));
}

TEST(Workers, CallsTheObserverOnTheOwningThreadAndWaitsForRunningJobs) {
  std::vector<std::thread::id> callers;
  std::latch cancelled(1);
  Workers workers(4, 8 * kMegabyte, [&](std::uint64_t, std::uint64_t) {
    callers.push_back(std::this_thread::get_id());
    cancelled.count_down();
    return false;
  });
  std::latch all_started(4);
  std::vector<int> finished(4);
  const auto job = [&](std::size_t index, unsigned worker) {
    all_started.arrive_and_wait();
    if (worker != 0) cancelled.wait();
    finished[index] = 1;
  };
  EXPECT_THAT(refusal_of([&] { workers.for_each(4, job); }, Error::Kind::kCancelled), HasSubstr("interrupted"));
  EXPECT_THAT(callers, ElementsAre(std::this_thread::get_id()));
  EXPECT_THAT(finished, Each(1));
}

}  // namespace
}  // namespace onnxq
