// A whole model as one request.

#include "examples/bert_checkpoint.h"
#include "tests/support/runtime_test.h"

namespace weir {
namespace {

examples::Sentences SentencesOf(const std::vector<int32_t>& lengths) {
  examples::Sentences sentences;
  for (const int32_t length : lengths) {
    for (int32_t i = 0; i < length; ++i) sentences.AddToken((7 * i + length) % 100, i);
    sentences.EndSentence();
  }
  return sentences;
}

examples::Bert SmallBert(const TestRuntime& runtime, DType dtype) {
  const examples::BertConfig config = {
      .width = 288, .heads = 9, .inner = 320, .layers = 2, .words = 100};
  return LoadBert(*runtime, examples::GeneratedBert(config), dtype).value();
}

// The number after "steps: ".
int StepsOf(const Matrix& matrix) {
  const std::string plan = Explain(matrix);
  return std::stoi(plan.substr(plan.rfind("steps: ") + 7));
}

class EncoderTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(EncoderTest);

TEST_P(EncoderTest, ItsNumberOfStepsDoesNotDependOnTheBatch) {
  for (const DType dtype : {DType::kFloat, DType::kHalf}) {
    const examples::Bert bert = SmallBert(runtime(), dtype);
    const int steps = StepsOf(bert.Embed(SentencesOf({128})));
    for (const std::vector<int32_t>& lengths :
         {{2}, {5, 512, 77}, std::vector(32, 128), std::vector(500, 9)}) {
      const Matrix embeddings = bert.Embed(SentencesOf(lengths));
      EXPECT_EQ(StepsOf(embeddings), steps) << Explain(embeddings);
      EXPECT_THAT(Explain(embeddings), testing::Not(testing::HasSubstr("Slice")));
    }
  }
}

TEST_P(EncoderTest, ItIsReplayedForAnySentencesOfOneTotalLengthWithTheBitsOfItsSteps) {
  const TestRuntime stepwise(GetParam(), {.replay = false});
  for (const DType dtype : {DType::kFloat, DType::kHalf}) {
    const examples::Bert replayed = SmallBert(runtime(), dtype);
    const examples::Bert stepped = SmallBert(stepwise, dtype);
    const SubmitOptions here = {.device = 0};
    ASSERT_OK(runtime()->Prepare({replayed.Embed(SentencesOf({20, 20}))}, here).Get(kPatience));
    const RuntimeStats before = runtime()->stats();
    for (int32_t first = 1; first <= 6; ++first) {
      const examples::Sentences sentences = SentencesOf({first, 40 - first});
      const auto actual = runtime()->Submit(replayed.Embed(sentences), here).Get(kPatience);
      const auto expected = stepwise.Get(stepped.Embed(sentences));
      ASSERT_OK(actual);
      ASSERT_OK(expected);
      EXPECT_TRUE(BitEqual(*actual, *expected));
    }
    EXPECT_EQ(runtime()->stats().plans, before.plans);
    EXPECT_EQ(runtime()->stats().routines, before.routines + 6);
    // Elsewhere its products are a library's, which only capturing a stream can record.
    if (runtime()->devices()[0].compute_capability == 90) {
      EXPECT_GT(runtime()->stats().replays, before.replays);
    }
  }
}

}  // namespace
}  // namespace weir
