#include "memory/lease.h"

#include <utility>

#include "memory/residency.h"

namespace weir {

size_t TotalBytes(const LeaseRequest& request) {
  size_t bytes = BlockBytes(request.scratch_bytes);
  for (const auto& read : request.reads) bytes += read->budget_bytes();
  for (const auto& write : request.writes) bytes += write->budget_bytes();
  return bytes;
}

Lease::Lease(Residency& residency, LeaseRequest request, Block scratch)
    : residency_(&residency), request_(std::move(request)), scratch_(std::move(scratch)) {}

Lease::Lease(Lease&& other) noexcept
    : residency_(std::exchange(other.residency_, nullptr)),
      request_(std::move(other.request_)),
      scratch_(std::move(other.scratch_)) {}

Lease& Lease::operator=(Lease&& other) noexcept {
  std::swap(residency_, other.residency_);
  std::swap(request_, other.request_);
  std::swap(scratch_, other.scratch_);
  return *this;
}

// NOLINTNEXTLINE(bugprone-exception-escape): the request owns every value that it shares again.
Lease::~Lease() {
  if (residency_ != nullptr) residency_->Release(request_, std::move(scratch_));
}

void Lease::HandOver() {
  if (request_.handovers.empty()) return;
  for (auto& [from, to] : std::exchange(request_.handovers, {})) {
    if (request_.is_open_ended) --from->open_leases_;
    residency_->tiers_.HandOver(*from, *to);
    request_.writes.push_back(std::move(to));
  }
  Residents& reads = request_.reads;
  reads.erase(std::ranges::remove(reads, false, &Resident::on_device).begin(), reads.end());
}

void Lease::NoteEnding() {
  request_.is_ending = true;
  ++residency_->ending_leases_;
  for (const auto& read : request_.reads) ++read->ending_leases_;
}

std::vector<std::shared_ptr<void>> Lease::Surrender() {
  std::vector<std::shared_ptr<void>> blocks;
  for (const Residents* operands : {&request_.reads, &request_.writes}) {
    for (const auto& operand : *operands) blocks.push_back(residency_->tiers_.Surrender(*operand));
  }
  if (scratch_.bytes > 0)
    blocks.push_back(residency_->pool_.GiveAway(std::exchange(scratch_, {}), nullptr));
  return blocks;
}

std::shared_ptr<void> Lease::GiveAway(CUstream_st* last_user) const {
  return residency_->tiers_.GiveAway(*request_.writes[0], last_user);
}

Tickets Lease::EarlierUses() const {
  Tickets tickets;
  const auto add_uses = [&](const Block& block) {
    tickets.Add(block.write);
    for (Ticket read : block.reads) tickets.Add(read);
  };
  for (const auto& read : request_.reads) tickets.Add(read->block_->write);
  for (const auto& write : request_.writes) add_uses(*write->block_);
  add_uses(scratch_);
  return tickets;
}

Events Lease::Prerequisites(int stream) const {
  Events events;
  for (Ticket ticket : EarlierUses()) residency_->timelines_.Require(ticket, stream, events);
  return events;
}

void Lease::MarkUsed(Ticket ticket) {
  for (const auto& read : request_.reads) read->block_->reads.Add(ticket);
  for (const auto& write : request_.writes) write->block_->MarkWritten(ticket);
  scratch_.MarkWritten(ticket);
}

}  // namespace weir
