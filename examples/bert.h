// A BERT encoder that turns sentences into embeddings. docs/models.md goes through it.

#ifndef WEIR_EXAMPLES_BERT_H_
#define WEIR_EXAMPLES_BERT_H_

#include <array>
#include <cstdint>
#include <vector>

#include "weir/weir.h"

namespace examples {

struct Linear {
  weir::Matrix operator()(const weir::Matrix& x) const { return MatMul(x, weights) + bias; }

  weir::Matrix weights;  // Inputs x outputs.
  weir::Matrix bias;
};

struct Norm {
  weir::Matrix operator()(const weir::Matrix& x) const {
    return LayerNorm(x, scale, shift, epsilon);
  }

  weir::Matrix scale, shift;
  double epsilon;
};

struct BertLayer {
  weir::Matrix operator()(const weir::Matrix& x, const weir::AttentionOptions& attention) const {
    const weir::Matrix all = query_key_value(x);
    const auto part = [&](int i) {
      return Slice(all, {0, x.rows()}, {i * x.cols(), (i + 1) * x.cols()});
    };
    const weir::Matrix y = mixed_norm(mix(Attention(part(0), part(1), part(2), attention)) + x);
    return final_norm(narrow(Gelu(widen(y))) + y);
  }

  Linear query_key_value, mix;
  Norm mixed_norm;
  Linear widen, narrow;
  Norm final_norm;
};

// Their tokens follow one another, without padding.
struct Sentences {
  void AddToken(int32_t id, int32_t position) {
    ids.push_back(id);
    positions.push_back(position);
  }
  void EndSentence() { offsets.push_back(static_cast<int32_t>(ids.size())); }
  std::array<weir::HostMatrix, 3> Columns() const {
    const auto column = [](const std::vector<int32_t>& cells) {
      return weir::HostMatrix::Dense(std::ssize(cells), 1, cells);
    };
    return {column(ids), column(positions), column(offsets)};
  }

  std::vector<int32_t> ids;
  std::vector<int32_t> positions;      // Within their sentence.
  std::vector<int32_t> offsets = {0};  // Where each sentence starts, and the last one ends.
};

struct Bert {
  // A row of floats for each sentence: the mean over its tokens, at unit length.
  weir::Matrix Embed(const weir::Matrix& ids, const weir::Matrix& places,
                     const weir::Matrix& offsets) const {
    const weir::AttentionOptions attention = {.heads = heads, .offsets = offsets};
    weir::Matrix x = first_norm(GatherRows(words, ids) + GatherRows(positions, places));
    for (const BertLayer& layer : layers) x = layer(x, attention);
    const weir::Matrix means = Cast(SegmentMean(x, offsets), weir::DType::kFloat);
    return means / Sqrt(SumOfSquares(means, weir::Axis::kEachRow));
  }
  weir::Matrix Embed(const Sentences& sentences) const {
    const auto [ids, places, offsets] = sentences.Columns();
    return Embed(FromHost(ids), FromHost(places), FromHost(offsets));
  }

  weir::Matrix words, positions;  // A row for each.
  Norm first_norm;
  std::vector<BertLayer> layers;
  int64_t heads;
};

}  // namespace examples

#endif  // WEIR_EXAMPLES_BERT_H_
