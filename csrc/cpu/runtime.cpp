#include "cpu/runtime.h"

#include <sys/mman.h>

#include <atomic>
#include <new>
#include <system_error>
#include <thread>
#include <vector>

namespace gclfast {
namespace {

void start_own_team(void (*member)(void*), void* closure, unsigned threads, unsigned) {
  std::vector<std::thread> others;
  others.reserve(threads);
  try {
    while (others.size() + 1 < threads) others.emplace_back(member, closure);
  } catch (const std::system_error&) {
    // The tasks are claimed one by one, so a smaller team does them all.
  }
  member(closure);
  for (std::thread& other : others) other.join();
}

StartTeam start_team = start_own_team;

}  // namespace

void use_thread_pool(StartTeam start) { start_team = start ? start : start_own_team; }

void run_tasks(const Context& context, int64_t count, TaskFunction function, const void* closure) {
  const int workers = worker_count(context, count);
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<int64_t> next{0};
  std::atomic<int> joined{0};
  std::atomic<bool> interrupted{false};
  auto work = [&] {
    const int worker = std::this_thread::get_id() == caller ? 0 : ++joined;
    while (worker < workers && !interrupted.load(std::memory_order_relaxed)) {
      const int64_t task = next.fetch_add(1, std::memory_order_relaxed);
      if (task >= count) return;
      function(closure, task, worker);
      if (worker == 0 && context.interrupted()) interrupted = true;
    }
  };
  const auto member = [](void* body) { (*static_cast<decltype(work)*>(body))(); };
  // This asks for the whole team, because libgomp destroys the threads that a smaller one leaves
  // out.
  workers > 1 ? start_team(member, &work, context.threads, 0) : work();
  if (interrupted) throw Interrupted{};
}

// The tiles are visited as in a round-robin tournament: in each round, every block of rows meets
// one other. There is no barrier between rounds. A tile waits only until its two blocks have played
// the round before. A share takes every so many rounds. A wide grid plays one tournament after
// another, each with as many new blocks of columns as there are blocks of rows.
void run_tiles(const Context& context, Grid grid, bool symmetric, TileFunction function,
               const void* closure) {
  const int64_t blocks = ceil_div(grid.rows, grid.height);
  const int64_t tournaments = ceil_div(grid.columns, grid.width * blocks);
  std::vector<std::atomic<int64_t>> rounds_played((1 + tournaments) * blocks);
  const Share share = context.share;
  const int64_t rounds = (blocks + share.count - 1 - share.index) / share.count;
  parallel_for(context, tournaments * rounds * blocks, [&](int64_t task, int worker) {
    const int64_t played = task / blocks, round = played % rounds, i = task % blocks;
    const int64_t j =
        played / rounds * blocks + (round * share.count + share.index + blocks - i) % blocks;
    if (symmetric && j < i) return;
    std::atomic<int64_t>&top = rounds_played[i], &left = rounds_played[symmetric ? j : blocks + j];
    while (top.load() != played || left.load() != round) std::this_thread::yield();
    const int64_t row = i * grid.height, column = j * grid.width;
    const Tile tile = {row, column, lesser(grid.height, grid.rows - row),
                       lesser(grid.width, grid.columns - column)};
    if (tile.width > 0) function(closure, tile, worker);
    top.store(played + 1);
    if (&left != &top) left.store(round + 1);
  });
}

void advise_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr int64_t kHugePage = 2 << 20;
  const int64_t address = reinterpret_cast<intptr_t>(data);
  const int64_t begin = round_up(address, kHugePage);
  const int64_t end = (address + bytes) / kHugePage * kHugePage;
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

constexpr std::align_val_t kCacheLine{64};

void* allocate_aligned(int64_t bytes) {
  void* data = ::operator new(bytes, kCacheLine);
  advise_huge_pages(data, bytes);
  return data;
}

void free_aligned(void* data) { ::operator delete(data, kCacheLine); }

}  // namespace gclfast
