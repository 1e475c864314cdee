// A thread with a stream of its own, for work that an actor must not wait for.

#ifndef WEIR_MEMORY_STREAM_WORKER_H_
#define WEIR_MEMORY_STREAM_WORKER_H_

#include <memory>
#include <string>
#include <utility>

#include "async/mailbox.h"
#include "async/worker.h"
#include "base/status.h"
#include "device/device.h"
#include "memory/timelines.h"

namespace weir {

// Runs jobs in the order posted. Destruction finishes them.
class StreamWorker {
 public:
  StreamWorker(Device& device, const std::string& name, std::unique_ptr<Stream> stream,
               Mailbox& actor)
      : actor_(actor), stream_(std::move(stream)), thread_("weir-" + name) {
    thread_.Post([&device] { device.AdoptThread(); });
  }

  // Calls `job(Stream&)` on the worker, and then `reply` with its result on the actor. What the job
  // captured is destroyed on the worker.
  template <typename Job, typename Reply>
  void Post(Job job, Reply reply) {
    thread_.Post([this, job = std::move(job), reply = std::move(reply)]() mutable {
      actor_.Post([reply = std::move(reply), result = Job(std::move(job))(*stream_)]() mutable {
        reply(std::move(result));
      });
    });
  }

  void Post(Mailbox::Message job) { thread_.Post(std::move(job)); }

 private:
  Mailbox& actor_;
  const std::unique_ptr<Stream> stream_;
  Worker thread_;
};

// Enqueues `work()` behind `after`, and waits for whatever was enqueued, even if `work` fails.
template <typename Work>
absl::Status RunToCompletion(Stream& stream, const Events& after, Work work) {
  absl::Status status = WaitForAll(stream, after);
  if (status.ok()) status = CatchExceptions(work);
  status.Update(Synchronize(stream));
  return status;
}

}  // namespace weir

#endif  // WEIR_MEMORY_STREAM_WORKER_H_
