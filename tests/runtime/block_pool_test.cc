#include "memory/block_pool.h"

#include "device/cpu/cpu_device.h"
#include "tests/support/matchers.h"

namespace weir {
namespace {

TEST(BlockPoolTest, IdleSparesOfAnotherSizeGoBeforeAStreamWaitsForABusyOne) {
  const std::unique_ptr<Device> device = CreateCpuDevice();
  Timelines timelines;
  BlockPool pool(*device->CreateStream({.name = "memory"}), timelines, 16 << 10);
  const std::unique_ptr<Stream> busy = *device->CreateStream({.name = "busy"});
  const int busy_line = timelines.AddStream();
  const int other_line = timelines.AddStream();
  std::vector<Block> blocks = {**pool.Take(4 << 10, busy_line, 0)};
  while (blocks.size() < 13) blocks.push_back(**pool.Take(1 << 10, busy_line, 0));
  while (!timelines.idle()) timelines.Poll();
  // It has not passed until it is polled.
  blocks[0].MarkWritten(timelines.Append(busy_line, busy->Record()));
  for (const Block& block : blocks) pool.Give(block);

  const Block taken = **pool.Take(4 << 10, other_line, 0);
  EXPECT_NE(taken.data, blocks[0].data);
  EXPECT_EQ(pool.used_bytes() + pool.spare_bytes(), 16 << 10);
  pool.Give(taken);
}

}  // namespace
}  // namespace weir
