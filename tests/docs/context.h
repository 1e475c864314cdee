// What the manual's fragments take as given. They are compiled, and never linked.

#ifndef WEIR_TESTS_DOCS_CONTEXT_H_
#define WEIR_TESTS_DOCS_CONTEXT_H_

#include <cuda_runtime_api.h>
#include <dlpack/dlpack.h>

#include <fstream>
#include <stop_token>
#include <vector>

#include <limits>

#include "weir/distributed.h"
#include "weir/dnn.h"
#include "weir/matrix_market.h"
#include "weir/npy.h"
#include "weir/safetensors.h"
#include "weir/weir.h"

namespace samples {

extern weir::Runtime* runtime;
extern weir::Matrix x, y, u, v, w, error, gradient, weights, shared_weights, sample_query, query,
    images, filters, bias;
extern weir::HostMatrix initial, request;
extern int64_t rows, cols;
extern std::vector<int64_t> entry_rows, columns;
extern std::vector<double> values;
extern cudaStream_t stream;
extern DLManagedTensorVersioned* from_producer;
extern struct Connection {
  std::stop_token stop_token() const;
} connection;

weir::Matrix Score(const weir::Matrix& query, const weir::Matrix& weights);
weir::Matrix Embed(const weir::Matrix& ids, const weir::Matrix& positions,
                   const weir::Matrix& offsets);
weir::Matrix Gradient(absl::Span<const weir::Matrix> data, const weir::Matrix& w);
void Consume(DLManagedTensorVersioned* tensor);

#ifdef __CUDACC__
unsigned Blocks(int64_t cells);
__global__ void Step(float*, const float*, int64_t) {}
__global__ void ScaleKernel(const float*, float*, int64_t) {}
#endif

}  // namespace samples

#endif  // WEIR_TESTS_DOCS_CONTEXT_H_
