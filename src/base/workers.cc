#include "base/workers.h"

#ifdef __linux__
#include <sched.h>
#endif

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "onnxq/error.h"

namespace onnxq {
namespace {

constexpr std::uint64_t kLeastMemoryEach = std::uint64_t{512} << 10;
constexpr std::uint64_t kMostThreads = 256;

unsigned usable_cores() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return static_cast<unsigned>(CPU_COUNT(&allowed));
#endif
  return std::max(1U, std::thread::hardware_concurrency());
}

unsigned affordable_threads(unsigned wanted, std::uint64_t memory) {
  const std::uint64_t affordable = std::clamp<std::uint64_t>(memory / kLeastMemoryEach, 1, kMostThreads);
  return static_cast<unsigned>(std::min<std::uint64_t>(wanted == 0 ? usable_cores() : wanted, affordable));
}

}  // namespace

// Threads that each run one shared task when told to.
class Workers::Pool {
 public:
  explicit Pool(unsigned workers) {
    threads_.reserve(workers);
    try {
      for (unsigned worker = 1; worker < workers; ++worker) threads_.emplace_back([this, worker] { serve(worker); });
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the threads that did start share the work.
    }
  }

  ~Pool() {
    {
      const std::scoped_lock lock(mutex_);
      closing_ = true;
    }
    changed_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  // `task` must not throw.
  void run_everywhere(const std::function<void(unsigned)>& task) {
    std::unique_lock lock(mutex_);
    task_ = &task;
    busy_ = threads_.size();
    ++round_;
    lock.unlock();
    changed_.notify_all();
    task(0);
    lock.lock();
    changed_.wait(lock, [this] { return busy_ == 0; });
  }

 private:
  void serve(unsigned worker) {
    std::unique_lock lock(mutex_);
    for (std::uint64_t served = 0;; ++served) {
      changed_.wait(lock, [&] { return closing_ || round_ > served; });
      if (closing_) return;
      lock.unlock();
      (*task_)(worker);
      lock.lock();
      if (--busy_ == 0) changed_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  const std::function<void(unsigned)>* task_ = nullptr;
  std::uint64_t round_ = 0;
  std::size_t busy_ = 0;
  bool closing_ = false;
  std::vector<std::thread> threads_;
};

Workers::Workers(unsigned threads, std::uint64_t memory, Observer observer)
    : count_(affordable_threads(threads, memory)),
      memory_each_(std::max(memory / count_, kLeastMemoryEach)),
      observer_(std::move(observer)),
      pool_(std::make_unique<Pool>(count_)) {}

Workers::~Workers() = default;

void Workers::for_each(std::size_t size, const Job& job) {
  std::atomic<std::size_t> next = 0;
  std::mutex failure_mutex;
  std::exception_ptr failure;
  std::size_t failed_index = size;
  pool_->run_everywhere([&](unsigned worker) {
    for (std::size_t index = next++; index < size; index = next++) {
      try {
        job(index, worker);
        if (worker == 0) checkpoint();
      } catch (...) {
        next = size;
        const std::scoped_lock lock(failure_mutex);
        if (index < failed_index) {
          failed_index = index;
          failure = std::current_exception();
        }
      }
    }
  });
  if (failure) std::rethrow_exception(failure);
}

void Workers::expect(std::uint64_t total_bytes) {
  done_bytes_ = 0;
  total_bytes_ = total_bytes;
}

void Workers::checkpoint() {
  if (observer_ && !observer_(std::min(done_bytes_.load(), total_bytes_), total_bytes_)) {
    throw Error(Error::Kind::kCancelled, "interrupted; nothing was written");
  }
}

}  // namespace onnxq
