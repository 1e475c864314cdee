// A search service on the loopback interface, whose items change while it answers.
//
//   POST   /query    {"query": [numbers], "k": 5}  gives the items with the largest inner products.
//                    With "tag": 7, only those that have that tag
//   POST   /items    {"vectors": [[...]], "tags": [...]}  adds items, and gives their ids
//   PUT    /items    {"ids": [...], "vectors": [[...]], "tags": [...]}  replaces either or both
//   DELETE /items    {"ids": [...]}
//   POST   /score    as /query, for a query that first goes through a hidden layer
//   PUT    /weights  {"hidden": [[...]], "items": [[...]]}  replaces that layer and all the items,
//                    a column each, at once
//   GET    /metrics, /health
//
// An answer has the "version" of the weights. Except for /score, it also counts the "changes" to
// their items.

// `curl -d` calls any body a form, and a burst of clients connects at once.
#define CPPHTTPLIB_FORM_URL_ENCODED_PAYLOAD_MAX_LENGTH (64 << 20)
#define CPPHTTPLIB_LISTEN_BACKLOG 1024
#include <httplib.h>

#include <cmath>
#include <csignal>
#include <iostream>
#include <limits>
#include <mutex>
#include <nlohmann/json.hpp>
#include <thread>

#include "absl/flags/flag.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "examples/cli.h"

ABSL_FLAG(uint16_t, port, 8080, "The port to listen on; 0 for any that is free");
ABSL_FLAG(absl::Duration, deadline, absl::Seconds(5), "How long a search may take");
ABSL_FLAG(uint32_t, width, 64, "The numbers in an item's vector");
ABSL_FLAG(uint32_t, items, 1000, "How many random items it starts with");

namespace examples {
namespace {

using nlohmann::json;
using weir::DType;
using weir::HostMatrix;
using weir::Matrix;

constexpr int64_t kUsualK = 16;
constexpr size_t kMostClients = 256;  // Each has a thread for as long as it keeps its connection.
constexpr float kNever = -std::numeric_limits<float>::infinity();

// A request ends at its first error, which becomes its reply.
template <typename T>
T Must(absl::StatusOr<T> result) {
  return std::move(result).value();
}
void Require(bool holds, std::string_view problem) {
  if (!holds) throw absl::BadStatusOrAccess(absl::InvalidArgumentError(problem));
}

HostMatrix VectorsOf(const json& rows) {
  std::vector<float> cells;
  for (const auto& row : rows.get<std::vector<std::vector<float>>>()) {
    Require(!row.empty() && row.size() == rows[0].size(),
            "the rows must have one length, and not be empty");
    cells.insert(cells.end(), row.begin(), row.end());
  }
  Require(std::ranges::all_of(cells, [](float cell) { return std::isfinite(cell); }),
          "a number is too large for a float");
  return HostMatrix::Dense(std::ssize(rows), std::ssize(rows.at(0)), std::move(cells));
}

int64_t WholeOf(const json& number) {
  Require(number.is_number_integer() && (number.get<int64_t>() < 0) == (number.get<double>() < 0),
          "k, ids and tags must be whole numbers of 64 bits");
  return number;
}

std::vector<int64_t> WholesOf(const json& list) {
  std::vector<int64_t> wholes;
  for (const json& number : list.get<json::array_t>()) wholes.push_back(WholeOf(number));
  return wholes;
}

HostMatrix TagsOf(const json& list) {
  return HostMatrix::Dense(std::ssize(list), 1, WholesOf(list));
}

HostMatrix NoTags(int64_t count) {
  return HostMatrix::Dense(count, 1, std::vector<int64_t>(count));
}

// The best k among the rows that are allowed: their ids, and their scores.
std::vector<Matrix> Search(const Matrix& query, const Matrix& vectors, const Matrix& allowed,
                           int64_t k) {
  const Matrix scores = Where(Transpose(allowed), MatMul(query, Transpose(vectors)), kNever);
  const weir::TopKResult best = TopK(scores, std::min(k, vectors.rows()), weir::Axis::kEachRow);
  return {best.indices, best.values};
}

Matrix Encode(const Matrix& query, const Matrix& hidden) { return Relu(MatMul(query, hidden)); }

struct Model {
  int64_t version;
  Matrix hidden;
  weir::LiveTable items;  // Vectors and tags.
  weir::Compiled score;   // The usual request: /score with no tag, and a k of up to kUsualK.
};

class Service {
 public:
  explicit Service(weir::Runtime& runtime) : runtime_(runtime) {}

  // The new weights are on the device, with their kernels compiled, before any request sees them.
  json Install(const Matrix& hidden, const Matrix& vectors) {
    const int64_t count = vectors.rows();
    const Matrix layer = runtime_.Materialize(hidden, {.label = "weights"});
    weir::LiveTable items = Must(runtime_.CreateTable(
        {{{vectors.cols(), DType::kFloat}, {1, DType::kInt64}}, count + count / 8 + 1024}));
    Must(items.Append({Must(runtime_.Submit(vectors).Get()), NoTags(count)}));
    const auto usual = [layer](absl::Span<const Matrix> in) {
      return Search(Encode(in[0], layer), in[1], in[3], kUsualK);
    };
    Model next = {0, layer, items,
                  Must(runtime_.Compile(
                      {.inputs = {{1, hidden.rows(), DType::kFloat}}, .tables = {items}}, usual))};
    const std::scoped_lock lock(mutex_);
    next.version = model_.has_value() ? model_->version + 1 : 1;
    return {{"version", model_.emplace(std::move(next)).version}};
  }

  json Replace(const json& request) {
    return Install(weir::FromHost(VectorsOf(request.at("hidden"))),
                   Transpose(weir::FromHost(VectorsOf(request.at("items")))));
  }

  json Query(const json& request) { return Answer(request, /*encodes=*/false); }
  json Score(const json& request) { return Answer(request, /*encodes=*/true); }

  json Add(const json& request) {
    const HostMatrix vectors = VectorsOf(request.at("vectors"));
    return Apply({.append_rows = {vectors, request.contains("tags") ? TagsOf(request["tags"])
                                                                    : NoTags(vectors.rows())}});
  }

  json Update(const json& request) {
    Require(request.contains("vectors") || request.contains("tags"), "give vectors or tags");
    return Apply(
        {.update_ids = WholesOf(request.at("ids")),
         .update_rows = {request.contains("vectors") ? VectorsOf(request["vectors"]) : HostMatrix(),
                         request.contains("tags") ? TagsOf(request["tags"]) : HostMatrix()}});
  }

  json Delete(const json& request) { return Apply({.erase_ids = WholesOf(request.at("ids"))}); }

 private:
  // It stays whole for a request, whatever is installed later.
  Model Current() {
    const std::scoped_lock lock(mutex_);
    return *model_;
  }

  json Apply(const weir::TableChange& change) {
    Model model = Current();
    const weir::TableCommit commit = Must(model.items.Apply(change));
    return {{"version", model.version}, {"changes", commit.version}, {"ids", commit.ids}};
  }

  // Requests that wait together are batched either way, whatever their tags and their k.
  json Answer(const json& request, bool encodes) {
    const HostMatrix query = VectorsOf(json::array({request.at("query").get<json::array_t>()}));
    const int64_t k = WholeOf(request.at("k"));
    const Model model = Current();
    const weir::SubmitOptions options = {.priority = weir::Priority::kHigh,
                                         .deadline = absl::Now() + absl::GetFlag(FLAGS_deadline),
                                         .label = "score"};
    if (encodes && !request.contains("tag") && k >= 0 && k <= kUsualK)
      return Best(model, Must(model.score({query}, options).Get()), k);

    const weir::TableSnapshot items = model.items.Snapshot();
    const Matrix allowed = request.contains("tag")
                               ? And(items.live, Equal(items.columns[1], WholeOf(request["tag"])))
                               : items.live;
    const Matrix vector = encodes ? Encode(FromHost(query), model.hidden) : FromHost(query);
    json best = Best(
        model,
        Must(WhenAll(runtime_.Submit(Search(vector, items.columns[0], allowed, k), options)).Get()),
        k);
    if (!encodes) best["changes"] = items.version;
    return best;
  }

  static json Best(const Model& model, const std::vector<HostMatrix>& results, size_t k) {
    std::vector<float> scores = RowsOf<float>(results[1])[0];
    std::erase(scores, kNever);  // Fewer than k may have passed.
    scores.resize(std::min(scores.size(), k));
    const int64_t* const ids = results[0].values<int64_t>().data();
    return {{"version", model.version},
            {"items", std::vector(ids, ids + scores.size())},
            {"scores", scores}};
  }

  weir::Runtime& runtime_;
  std::mutex mutex_;
  std::optional<Model> model_;
};

absl::StatusOr<json> Catch(absl::FunctionRef<json()> body) {
  try {
    return body();
  } catch (const json::exception& error) {
    return absl::InvalidArgumentError(error.what());
  } catch (const absl::BadStatusOrAccess& error) {
    return error.status();
  }
}

void Reply(httplib::Response& response, const absl::StatusOr<json>& answer) {
  const absl::Status& status = answer.status();
  response.status = status.ok()                        ? 200
                    : absl::IsInvalidArgument(status)  ? 400
                    : absl::IsNotFound(status)         ? 404
                    : absl::IsDeadlineExceeded(status) ? 504
                                                       : 503;
  const json body = status.ok() ? *answer : json{{"error", status.message()}};
  response.set_content(body.dump(-1, ' ', false, json::error_handler_t::replace),
                       "application/json");
}

httplib::Server::Handler JsonHandler(Service& service, json (Service::*method)(const json&)) {
  return [&service, method](const httplib::Request& request, httplib::Response& response) {
    Reply(response, Catch([&] { return (service.*method)(json::parse(request.body)); }));
  };
}

absl::Status Serve(weir::Runtime& runtime, const sigset_t& stop_signals) {
  Service service(runtime);
  const int64_t width = absl::GetFlag(FLAGS_width);
  const Matrix hidden = weir::RandomNormal(8, width, {1, DType::kFloat});
  const Matrix items = weir::RandomNormal(absl::GetFlag(FLAGS_items), width, {2, DType::kFloat});
  absl::Status installed = Catch([&] { return service.Install(hidden, items); }).status();
  if (!installed.ok()) return installed;

  httplib::Server server;
  server.new_task_queue = [] { return new httplib::ThreadPool(kMostClients); };
  server.set_payload_max_length(CPPHTTPLIB_FORM_URL_ENCODED_PAYLOAD_MAX_LENGTH)
      .set_tcp_nodelay(true);
  server.set_error_handler([](const httplib::Request&, httplib::Response& response) {
    if (!response.body.empty()) return;
    response.set_content(json{{"error", httplib::status_message(response.status)}}.dump(),
                         "application/json");
  });
  // By default it would share its port with another server, without a word.
  server.set_socket_options(
      [](socket_t socket) { httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1); });
  server.Post("/query", JsonHandler(service, &Service::Query));
  server.Post("/items", JsonHandler(service, &Service::Add));
  server.Put("/items", JsonHandler(service, &Service::Update));
  server.Delete("/items", JsonHandler(service, &Service::Delete));
  server.Post("/score", JsonHandler(service, &Service::Score));
  server.Put("/weights", JsonHandler(service, &Service::Replace));
  server.Get("/metrics", [&](const httplib::Request&, httplib::Response& response) {
    response.set_content(PrometheusText(runtime.stats()), "text/plain; version=0.0.4");
  });
  server.Get("/health", [&](const httplib::Request&, httplib::Response& response) {
    const absl::Status health = runtime.health();
    Reply(response, health.ok() ? absl::StatusOr<json>(json::object()) : health);
  });

  const int asked = absl::GetFlag(FLAGS_port);
  const int port = asked == 0                                ? server.bind_to_any_port("127.0.0.1")
                   : server.bind_to_port("127.0.0.1", asked) ? asked
                                                             : -1;
  if (port < 0) return absl::UnavailableError(absl::StrCat("cannot listen on port ", asked));
  const std::jthread listener([&] { server.listen_after_bind(); });
  server.wait_until_ready();
  std::cout << "listening on http://127.0.0.1:" << port << '\n' << std::flush;
  int signal = 0;
  sigwait(&stop_signals, &signal);
  server.stop();  // The requests in hand are finished.
  return absl::OkStatus();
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
  return examples::WithRuntime(
      argc, argv, "Serves searches and changes over HTTP, until it is interrupted.",
      {.queue = {.requests = examples::kMostClients, .when_full = weir::WhenFull::kRefuse}},
      [&](weir::Runtime& runtime) { return examples::Serve(runtime, stop_signals); });
}
