#include "runtime/batching/stackers.h"

#include <utility>

#include "absl/hash/hash.h"
#include "lineage/hasher.h"

namespace weir {
namespace {

Nodes Copies(const NodeRefs& refs) {
  Nodes nodes;
  nodes.reserve(refs.size());
  for (const NodePtr* node : refs) nodes.push_back(*node);
  return nodes;
}

}  // namespace

Company::Company(const NodeRefs& given, const SubmitOptions& options,
                 std::shared_ptr<Account> account)
    : held(Copies(given)),
      options{.device = options.device,
              .reuse = options.reuse,
              .priority = options.priority,
              .label = options.label},
      account(std::move(account)) {
  for (const NodePtr& node : held) residents.push_back(&node);
}

// A held matrix that has failed has the key of one that may not have, so it goes by its node.
Key Company::NameOf(const Member& member, const NodeRefs& residents, const SubmitOptions& options) {
  const Stacking& stacking = member.stacking();
  Hasher hasher;
  hasher.Add(stacking.family().words[0], stacking.family().words[1],
             reinterpret_cast<uintptr_t>(&member.account()), member.priority(),
             options.device.value_or(-1), options.reuse, absl::HashOf(options.label));
  for (const NodePtr* resident : residents) {
    const Node& node = **resident;
    if (node.kind() != Op::kInput || node.is_unique()) {
      hasher.Add(reinterpret_cast<uintptr_t>(&node));
    } else {
      for (const uint64_t word : node.key().words) hasher.Add(word);
    }
  }
  for (size_t i = 0; i < member.operands.constants.size(); ++i) {
    if (stacking.IsPromotable(i)) continue;
    for (const uint64_t word : member.operands.constants[i].words()) hasher.Add(word);
  }
  return std::move(hasher).Finish();
}

Stackers::EntryPtr Stackers::Find(const KnownFormula& known, const Bucket& bucket) {
  const Key& family = known.stacking->family();
  Hasher hasher;
  hasher.Add(family.words[0], family.words[1], bucket.promoted, bucket.kept);
  for (const int64_t rows : bucket.rows) hasher.Add(rows);
  const Key name = std::move(hasher).Finish();
  if (std::optional<EntryPtr> found = kept_.Find(name)) return *std::move(found);
  return kept_.Add(name, std::make_shared<Entry>(known, bucket), known.formula().vertices.size());
}

struct Stackers::Rehearsal {
  ~Rehearsal() {
    company = nullptr;
    entry->is_ready = true;
    done.Set(absl::OkStatus());
  }

  EntryPtr entry;
  decltype(CallOperands::constants) constants;
  std::shared_ptr<const Company> company;
  Promise<void> done;
  int runs_left = kRunsToPack;
};

Future<void> Stackers::Prepare(EntryPtr entry, const CallOperands& sample,
                               std::shared_ptr<const Company> company) {
  auto [promise, future] = Promise<void>::Create(submitter_.options().executor);
  entry->is_wanted = true;
  Rehearse(std::make_unique<Rehearsal>(std::move(entry), sample.constants, std::move(company),
                                       std::move(promise)));
  return std::move(future);
}

void Stackers::Rehearse(std::unique_ptr<Rehearsal> rehearsal) {
  if (rehearsal->runs_left-- == 0) return;
  const auto run = [this](std::unique_ptr<Rehearsal>& own) {
    const Stacker& stacker = own->entry->stacker;
    const Company& company = *own->company;
    Answers answers =
        stacker.runner().Run(submitter_, stacker.Blank(own->constants), company.residents,
                             {company.options, company.account, Job::Purpose::kBatch}, nullptr);
    WhenAll(std::move(answers)).OnReady(nullptr, [this, own = std::move(own)](const auto&) mutable {
      Rehearse(std::move(own));
    });
  };
  planners_.Run(std::nullopt, [run, rehearsal = std::move(rehearsal)]() mutable { run(rehearsal); })
      .IgnoreError();
}

}  // namespace weir
