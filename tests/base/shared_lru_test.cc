#include "base/shared_lru.h"

#include "gtest/gtest.h"

namespace weir {
namespace {

TEST(SharedLruTest, WhatIsReadOutlastsWhatIsNot) {
  SharedLru<int, int> kept(/*most_items=*/3, /*most_weight=*/100);
  for (int key = 0; key < 20; ++key) {
    kept.Add(key, -key, 1);
    ASSERT_EQ(kept.Find(0), 0) << key;
  }
  EXPECT_EQ(kept.Find(19), -19);
  EXPECT_EQ(kept.Find(17), std::nullopt);
}

TEST(SharedLruTest, ANewItemGetsInThoughAllTheOthersHaveBeenRead) {
  SharedLru<int, int> kept(/*most_items=*/2, /*most_weight=*/100);
  for (int key = 0; key < 5; ++key) {
    kept.Add(key, -key, 1);
    ASSERT_EQ(kept.Find(key), -key);
  }
}

TEST(SharedLruTest, TheFirstItemForAKeyStandsUntilItIsErased) {
  SharedLru<int, int> kept(/*most_items=*/2, /*most_weight=*/100);
  EXPECT_EQ(kept.Add(1, 10, 1), 10);
  EXPECT_EQ(kept.Add(1, 20, 1), 10);
  kept.Erase(1);
  EXPECT_EQ(kept.Add(1, 20, 1), 20);
  EXPECT_EQ(kept.Add(2, 30, /*weight=*/101), 30);
  EXPECT_EQ(kept.Find(2), std::nullopt);
}

}  // namespace
}  // namespace weir
