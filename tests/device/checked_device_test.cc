#include "device/checked/checked_device.h"

#include <atomic>
#include <cmath>
#include <mutex>
#include <set>
#include <thread>

#include "tests/support/matchers.h"

namespace weir {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class CheckedDeviceTest : public testing::Test {
 protected:
  CheckedDeviceTest() { EXPECT_OK(Synchronize(*a_)); }

  static void Touch(Stream& stream, absl::Span<const Region> reads,
                    absl::Span<const Region> writes) {
    EXPECT_OK(stream.Launch(reads, writes, [](const StreamContext&) {}));
  }

  // Frees the block properly.
  std::vector<std::string> Finish() {
    EXPECT_OK(Synchronize(*a_));
    EXPECT_OK(Synchronize(*b_));
    a_->Free(data_);
    return checker_->violations();
  }

  std::shared_ptr<Checker> checker_ = std::make_shared<Checker>(1);
  std::unique_ptr<Device> device_ = CreateCheckedDevice(checker_);
  std::unique_ptr<Stream> a_ = *device_->CreateStream({"a"});
  std::unique_ptr<Stream> b_ = *device_->CreateStream({"b"});
  void* data_ = *a_->Allocate(256);
  Region block_ = {data_, 256};
};

TEST_F(CheckedDeviceTest, CatchesAMissingEventWait) {
  Touch(*a_, {}, {block_});
  Touch(*b_, {block_}, {});
  EXPECT_THAT(Finish(), ElementsAre("read on stream b is not ordered after a write on stream a"));
}

TEST_F(CheckedDeviceTest, CatchesAWaitForTooEarlyAnEvent) {
  const std::shared_ptr<Event> early = *a_->Record();
  checker_->Stall("a");  // So that the two do not really collide.
  Touch(*a_, {block_}, {});
  EXPECT_OK(b_->Wait(early));
  Touch(*b_, {}, {block_});
  checker_->Resume("a");
  EXPECT_THAT(Finish(), ElementsAre("write on stream b is not ordered after a read on stream a"));
}

TEST_F(CheckedDeviceTest, AcceptsOrderByEventByTheHostOrByAThirdStream) {
  Touch(*a_, {}, {block_});
  const std::unique_ptr<Stream> c = *device_->CreateStream({"c"});
  EXPECT_OK(c->Wait(*a_->Record()));
  EXPECT_OK(b_->Wait(*c->Record()));
  Touch(*b_, {}, {block_});
  EXPECT_OK(Synchronize(*b_));
  Touch(*a_, {block_}, {});
  Touch(*b_, {block_}, {});
  EXPECT_THAT(Finish(), IsEmpty());
  EXPECT_EQ(checker_->live_bytes(), 0);
}

TEST_F(CheckedDeviceTest, CatchesAFreeBeforeTheStreamHasPassed) {
  Touch(*b_, {block_}, {});
  a_->Free(data_);
  EXPECT_THAT(checker_->violations(), ElementsAre("free before stream b has passed its read"));
}

TEST_F(CheckedDeviceTest, CatchesAnAccessOutsideAnyBlock) {
  Touch(*a_, {{data_, 257}}, {});
  EXPECT_THAT(Finish(), ElementsAre("read on stream a of memory that is not allocated"));
}

TEST_F(CheckedDeviceTest, PoisonsFreshMemoryAndUnwrittenOutputs) {
  auto* cells = static_cast<double*>(data_);
  EXPECT_TRUE(std::isnan(cells[31]));
  cells[31] = 1;
  Touch(*a_, {}, {block_});
  EXPECT_OK(Synchronize(*a_));
  EXPECT_TRUE(std::isnan(cells[31]));
  EXPECT_THAT(Finish(), IsEmpty());
}

TEST_F(CheckedDeviceTest, ARaisedFlagOrdersItsLaunchAndAStaleOneIsCaught) {
  uint32_t flag = 0;
  EXPECT_OK(
      a_->Launch({}, {block_}, [&](const StreamContext&) { std::atomic_ref(flag).store(1); }));
  while (!a_->AwaitFlag(flag)) continue;
  Touch(*b_, {block_}, {});
  EXPECT_THAT(checker_->violations(), IsEmpty());

  checker_->Stall("a");
  Touch(*a_, {}, {});
  std::jthread waiter([&] { a_->AwaitFlag(flag); });
  while (checker_->violations().empty()) std::this_thread::yield();
  checker_->Resume("a");
  waiter.join();
  EXPECT_THAT(Finish(), ElementsAre("a flag on stream a was raised before its launch"));
}

TEST_F(CheckedDeviceTest, InjectsFaults) {
  checker_->FailNext(Fault::kAllocate);
  EXPECT_TRUE(Fails(a_->Allocate(256), absl::StatusCode::kResourceExhausted, "injected"));
  checker_->FailNext(Fault::kLaunch);
  EXPECT_FALSE(a_->Launch({}, {}, [](const StreamContext&) { ADD_FAILURE(); }).ok());
  EXPECT_THAT(Finish(), IsEmpty());
  checker_->LoseDevice();
  EXPECT_TRUE(Fails(Synchronize(*a_), absl::StatusCode::kInternal, "lost"));
}

TEST(CheckedOrderTest, SeedsInterleaveStreamsDifferentlyButKeepEachInOrder) {
  std::set<std::string> orders;
  for (uint64_t seed = 0; seed < 30; ++seed) {
    const std::unique_ptr<Device> device = CreateCheckedDevice(std::make_shared<Checker>(seed));
    std::string order;
    std::mutex mutex;
    {
      const std::array streams = {*device->CreateStream({"a"}), *device->CreateStream({"b"})};
      for (const char step : std::string("a1b2c3d4")) {
        EXPECT_OK(streams[step < 'a']->Launch({}, {}, [&, step](const StreamContext&) {
          const std::scoped_lock lock(mutex);
          order += step;
        }));
      }
    }
    orders.insert(order);
    std::ranges::stable_partition(order, [](char step) { return step >= 'a'; });
    EXPECT_EQ(order, "abcd1234");
  }
  EXPECT_GE(orders.size(), 5);
}

}  // namespace
}  // namespace weir
