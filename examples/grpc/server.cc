// Embeddings and search behind gRPC's callback API. No thread waits for the device, and each call's
// deadline and cancellation reach Weir. docs/grpc.md goes through it.

#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <iostream>
#include <stop_token>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "examples/bert_checkpoint.h"
#include "search.grpc.pb.h"

ABSL_FLAG(std::string, model, "", "A folder with a BERT model's config.json and model.safetensors");
ABSL_FLAG(uint16_t, port, 50051, "The port to listen on; 0 for any that is free");

namespace examples {
namespace {

using weir::DType;
using weir::Future;
using weir::HostMatrix;
using weir::Matrix;
using weir::SubmitOptions;

constexpr size_t kMostTokens = 1 << 16;

// One call. gRPC keeps its request and its reply until Finish().
class Call final : public grpc::ServerUnaryReactor {
 public:
  // `answer` takes the call's SubmitOptions, and gives a future that fills in the reply.
  Call(const grpc::CallbackServerContext& context, const std::string& name, const auto& answer) {
    // The last tenth of the time is left for the reply, which then says what was late.
    const absl::Time deadline = absl::FromChrono(context.deadline());
    const SubmitOptions options = {.deadline = deadline - (deadline - absl::Now()) / 10,
                                   .stop = stop_.get_token(),
                                   .label = name};
    answer(options).OnReady([this, name](const absl::Status& status) {
      if (!status.ok()) std::clog << absl::StrCat(name, ": ", status.ToString(), "\n");
      Finish({static_cast<grpc::StatusCode>(status.code()), std::string(status.message())});
    });
  }

 private:
  void OnCancel() override { stop_.request_stop(); }
  void OnDone() override { delete this; }

  std::stop_source stop_;
};

class Index final : public search::Index::CallbackService {
 public:
  Index(weir::Runtime& runtime, const weir::Compiled& encode, const weir::LiveTable& table)
      : runtime_(runtime), encode_(encode), table_(table) {}

  grpc::ServerUnaryReactor* Embed(grpc::CallbackServerContext* context,
                                  const search::Sentences* request,
                                  search::Embeddings* reply) override {
    return new Call(*context, "Embed", [&](const SubmitOptions& options) {
      return Encode(request->sentences(), options).Then([reply](const HostMatrix& rows) {
        for (const float* row = rows.values<float>().begin(); row < rows.values<float>().end();
             row += rows.cols())
          reply->add_embeddings()->mutable_numbers()->Add(row, row + rows.cols());
      });
    });
  }

  grpc::ServerUnaryReactor* Add(grpc::CallbackServerContext* context,
                                const search::Sentences* request, search::Ids* reply) override {
    return new Call(*context, "Add", [&](const SubmitOptions& options) {
      return Encode(request->sentences(), options).Then([this, reply](const HostMatrix& rows) {
        const absl::StatusOr<weir::TableCommit> commit = table_.Append({rows});
        if (commit.ok()) reply->mutable_ids()->Add(commit->ids.begin(), commit->ids.end());
        return commit.status();
      });
    });
  }

  grpc::ServerUnaryReactor* Search(grpc::CallbackServerContext* context,
                                   const search::Query* request, search::Hits* reply) override {
    return new Call(*context, "Search",
                    [&](const SubmitOptions& options) { return Find(request, options, reply); });
  }

 private:
  // Calls that wait together run as one batch. Weir refuses a token or a position past the model's.
  Future<HostMatrix> Encode(const auto& sentences, const SubmitOptions& options) const {
    Sentences packed;
    bool has_empty = sentences.empty();
    for (const search::Sentence& sentence : sentences) {
      for (int32_t position = 0; const int32_t token : sentence.tokens())
        packed.AddToken(token, position++);
      packed.EndSentence();
      has_empty |= sentence.tokens().empty();
    }
    if (has_empty || packed.ids.size() > kMostTokens) {
      return Future<HostMatrix>(absl::InvalidArgumentError(absl::StrCat(
          "give sentences that are not empty, with at most ", kMostTokens, " tokens in all")));
    }
    const auto [ids, positions, offsets] = packed.Columns();
    return encode_({ids, positions, offsets}, options).Then([](std::vector<HostMatrix> results) {
      return std::move(results[0]);
    });
  }

  // A coroutine, so it takes its options by value.
  // NOLINTNEXTLINE(performance-unnecessary-value-param)
  Future<void> Find(const search::Query* request, SubmitOptions options, search::Hits* reply) {
    const absl::StatusOr<HostMatrix> query =
        co_await Encode(absl::MakeConstSpan(&request->sentence(), 1), options);
    if (!query.ok()) co_return query.status();
    const weir::TableSnapshot items = table_.Snapshot();
    const Matrix cosines = MatMul(FromHost(*query), Transpose(items.columns[0]));
    const weir::TopKResult best =
        TopK(Where(Transpose(items.live), cosines, -INFINITY),
             std::min<int64_t>(request->k(), items.size), weir::Axis::kEachRow);
    const std::vector<Matrix> wanted = {best.indices, best.values};
    const auto found = co_await WhenAll(runtime_.Submit(wanted, options));
    if (!found.ok()) co_return found.status();
    for (const int64_t id : (*found)[0].values<int64_t>()) reply->add_ids(id);
    for (const float cosine : (*found)[1].values<float>()) reply->add_cosines(cosine);
    co_return absl::OkStatus();
  }

  weir::Runtime& runtime_;
  const weir::Compiled encode_;
  weir::LiveTable table_;
};

// Throws absl::BadStatusOrAccess if it cannot start.
void Serve(const sigset_t& stop_signals) {
  // gRPC's threads must never wait, so a full queue refuses.
  const std::unique_ptr<weir::Runtime> runtime =
      weir::Runtime::Create({.queue = {.requests = 1024, .when_full = weir::WhenFull::kRefuse}})
          .value();
  const Bert bert =
      LoadBert(*runtime, OpenBert(absl::GetFlag(FLAGS_model)).value(), DType::kFloat).value();
  const weir::Shape column = {weir::kAnyRows, 1, DType::kInt32};
  const auto embed = [bert](absl::Span<const Matrix> in) {
    return std::vector{bert.Embed(in[0], in[1], in[2])};
  };
  Index index(
      *runtime,
      runtime->Compile({.inputs = {column, column, column}, .typical_rows = {16, 16, 2}}, embed)
          .value(),
      runtime->CreateTable({.columns = {{bert.words.cols(), DType::kFloat}}}).value());

  int port = 0;
  const std::unique_ptr<grpc::Server> server =
      grpc::ServerBuilder()
          .AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0)
          .AddListeningPort(absl::StrCat("127.0.0.1:", absl::GetFlag(FLAGS_port)),
                            grpc::InsecureServerCredentials(), &port)
          .RegisterService(&index)
          .BuildAndStart();
  if (server == nullptr) throw absl::BadStatusOrAccess(absl::UnavailableError("cannot listen"));
  std::cout << "listening on 127.0.0.1:" << port << '\n' << std::flush;
  int signal = 0;
  sigwait(&stop_signals, &signal);
  server->Shutdown();  // The calls in hand are finished.
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  // Before any thread is started, so that all of them leave these to sigwait().
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGINT);
  sigaddset(&stop_signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);
  absl::ParseCommandLine(argc, argv);
  try {
    examples::Serve(stop_signals);
  } catch (const absl::BadStatusOrAccess& error) {
    std::cerr << error.status() << '\n';
    return 1;
  }
}
