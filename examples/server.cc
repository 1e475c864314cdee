// Serves a recommender on the loopback interface.
//
//   POST /score    {"query": [numbers], "k": 5}  gives the best items, and the model's version
//   PUT  /weights  {"hidden": [[...]], "items": [[...]]}  replaces both matrices at once
//   GET  /metrics, /health

#include <httplib.h>

#include <csignal>
#include <iostream>
#include <mutex>
#include <nlohmann/json.hpp>
#include <thread>

#include "absl/flags/flag.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "examples/cli.h"

ABSL_FLAG(uint16_t, port, 8080, "The port to listen on; 0 for any that is free");
ABSL_FLAG(absl::Duration, deadline, absl::Seconds(5), "How long a score may take");

namespace examples {
namespace {

using nlohmann::json;
using weir::Matrix;

struct Model {
  int64_t version = 0;
  Matrix hidden, items;

  weir::TopKResult Score(const Matrix& query, int64_t k) const {
    return TopK(MatMul(Relu(MatMul(query, hidden)), items), k);
  }
};

// Throws if a cell is not a number.
absl::StatusOr<Matrix> MatrixOf(const json& rows) {
  std::vector<double> cells;
  for (const auto& row : rows.get<std::vector<std::vector<double>>>()) {
    if (row.empty() || row.size() != rows[0].size())
      return absl::InvalidArgumentError("the rows must have one length, and not be empty");
    cells.insert(cells.end(), row.begin(), row.end());
  }
  return weir::FromHost(
      weir::HostMatrix::Dense(std::ssize(rows), std::ssize(rows.at(0)), std::move(cells)));
}

class Service {
 public:
  explicit Service(weir::Runtime& runtime) : runtime_(runtime) {}

  // The new weights are on the device, with their kernels compiled, before any request sees them.
  absl::StatusOr<json> Install(const Matrix& hidden, const Matrix& items) {
    const std::vector<Matrix> held = runtime_.Materialize({hidden, items}, {.label = "weights"});
    Model next = {.hidden = held[0], .items = held[1]};
    const Matrix sample = weir::FromHost(
        weir::HostMatrix::Dense(1, hidden.rows(), std::vector<double>(hidden.rows())));
    absl::Status prepared =
        runtime_.Prepare({next.Score(sample, 1).indices}, {.label = "weights"}).Get();
    if (!prepared.ok()) return prepared;
    const std::scoped_lock lock(mutex_);
    next.version = model_.version + 1;
    model_ = std::move(next);
    return json{{"version", model_.version}};
  }

  absl::StatusOr<json> Replace(const json& request) {
    const absl::StatusOr<Matrix> hidden = MatrixOf(request.at("hidden"));
    const absl::StatusOr<Matrix> items = MatrixOf(request.at("items"));
    if (!hidden.ok() || !items.ok()) return hidden.ok() ? items.status() : hidden.status();
    return Install(*hidden, *items);
  }

  absl::StatusOr<json> Score(const json& request) {
    const absl::StatusOr<Matrix> query =
        MatrixOf(json::array({request.at("query").get<std::vector<double>>()}));
    if (!query.ok()) return query.status();
    if (!request.at("k").is_number_integer())
      return absl::InvalidArgumentError("k must be a whole number");
    const Model model = Current();  // It stays whole for this request, whatever is installed later.
    const weir::TopKResult best = model.Score(*query, request["k"]);
    const auto results =
        WhenAll(runtime_.Submit({best.indices, best.values},
                                {.priority = weir::Priority::kHigh,
                                 .deadline = absl::Now() + absl::GetFlag(FLAGS_deadline),
                                 .label = "score"}))
            .Get();
    if (!results.ok()) return results.status();
    const absl::Span<const int64_t> items = (*results)[0].values<int64_t>();
    return json{{"version", model.version},
                {"items", std::vector(items.begin(), items.end())},
                {"scores", CellsOf((*results)[1])}};
  }

 private:
  Model Current() {
    const std::scoped_lock lock(mutex_);
    return model_;
  }

  weir::Runtime& runtime_;
  std::mutex mutex_;
  Model model_;
};

void Reply(httplib::Response& response, const absl::StatusOr<json>& answer) {
  const absl::Status& status = answer.status();
  response.status = status.ok()                        ? 200
                    : absl::IsInvalidArgument(status)  ? 400
                    : absl::IsDeadlineExceeded(status) ? 504
                                                       : 503;
  const json body = status.ok() ? *answer : json{{"error", status.message()}};
  response.set_content(body.dump(-1, ' ', false, json::error_handler_t::replace),
                       "application/json");
}

httplib::Server::Handler JsonHandler(Service& service,
                                     absl::StatusOr<json> (Service::*method)(const json&)) {
  return [&service, method](const httplib::Request& request, httplib::Response& response) {
    try {
      Reply(response, (service.*method)(json::parse(request.body)));
    } catch (const json::exception& error) {
      Reply(response, absl::InvalidArgumentError(error.what()));
    }
  };
}

absl::Status Serve(weir::Runtime& runtime, const sigset_t& stop_signals) {
  Service service(runtime);
  absl::Status installed = service
                               .Install(weir::RandomNormal(8, 64, {.seed = 1}),
                                        weir::RandomNormal(64, 1000, {.seed = 2}))
                               .status();
  if (!installed.ok()) return installed;

  httplib::Server server;
  server.set_payload_max_length(64 << 20).set_tcp_nodelay(true);
  // By default it would share its port with another server, without a word.
  server.set_socket_options(
      [](socket_t socket) { httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1); });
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
      argc, argv, "Serves top-k scores over HTTP, until it is interrupted.",
      {.queue = {.requests = 256, .when_full = weir::WhenFull::kRefuse}},
      [&](weir::Runtime& runtime) { return examples::Serve(runtime, stop_signals); });
}
