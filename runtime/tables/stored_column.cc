#include "runtime/tables/stored_column.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "ops/binds.h"
#include "planner/footprint.h"
#include "runtime/tuning.h"

namespace weir {
namespace {

// Or a column that outlasts another's versions would look like the turns of a loop.
Matrix Settled(Matrix matrix) {
  NodeOf(matrix)->Settle({}, nullptr);
  return matrix;
}

}  // namespace

// The step that grows it also reads the old rows and the zeros. Panels keep their height for good.
int64_t StoredColumn::PanelRowsFor(const Shape& shape) const {
  const PlanOptions options = {.whole_budget = home_->actor->budget()};
  const bool fits =
      shape.bytes() <= MostWholeColumnBytes(options.budget) / (panels_.empty() ? 1 : 2);
  return fits ? shape.rows : Footprints(options).RowsPerPanel(shape);
}

absl::StatusOr<StoredColumn> StoredColumn::Grown(Submitter& submitter, int64_t rows) const {
  StoredColumn grown(*home_, shape_.cols, shape_.dtype);
  grown.shape_.rows = rows;
  grown.panel_rows_ = PanelRowsFor(grown.shape_);
  for (int64_t top = 0; top < rows; top += grown.panel_rows_) {
    WEIR_ASSIGN_OR_RETURN(Panel panel,
                          NewPanel(submitter, {top, std::min(top + grown.panel_rows_, rows)}));
    grown.panels_.push_back(std::move(panel));
  }
  return grown;
}

// The rows that there are already all lie in one panel.
absl::StatusOr<StoredColumn::Panel> StoredColumn::NewPanel(Submitter& submitter, Range rows) const {
  const int64_t kept = std::clamp<int64_t>(shape_.rows - rows.begin, 0, Length(rows));
  std::vector<Matrix> parts;
  if (kept > 0) {
    const Panel& old = panels_[rows.begin / panel_rows_];
    if (kept == Length(rows) && kept == old.version.rows()) return old;
    const int64_t top = rows.begin % panel_rows_;
    parts.push_back(Slice(old.version, {top, top + kept}));
  }
  if (kept < Length(rows)) parts.push_back(Fill(Length(rows) - kept, shape_.cols, 0, shape_.dtype));
  // Without reuse, nothing else can come to share its block.
  Submitter::Held held = submitter.Hold({Bound(Side::kRows, NodesOf(parts))},
                                        {.device = home_->index, .reuse = false, .label = "Table"});
  WEIR_RETURN_IF_ERROR(std::move(held.ready).Get());
  return Panel{NextVersion(held.matrices[0], RowSet(row_bytes())), RowSet(row_bytes())};
}

Matrix StoredColumn::NextVersion(const Matrix& before, RowSet rows) const {
  DeviceActor& actor = *home_->actor;
  const Key key = Key::Unique();
  const Claim after = actor.store().CreateVersion(key, before.shape());
  actor.Extend(NodeOf(before)->FindAttachment(nullptr)->claims[0], after, std::move(rows));
  return Settled(HeldMatrix(before.shape(), key, AnchorOwner().anchors(), {.claims = {after}}));
}

void StoredColumn::AddTo(Patch& patch, absl::Span<const int64_t> ids, const void* cells,
                         size_t stride) const {
  for (size_t i = 0; i < ids.size(); ++i) {
    RowSet& rows = patch.try_emplace(ids[i] / panel_rows_, row_bytes()).first->second;
    rows.Put(ids[i] % panel_rows_, static_cast<const char*>(cells) + i * stride);
  }
}

void StoredColumn::Write(Patch patch) {
  for (auto& [position, rows] : patch) {
    Panel& panel = panels_[position];
    rows.FillFrom(std::move(panel.written));
    panel.written = std::move(rows);
    panel.is_probed = false;
    is_stale_ = true;
  }
}

const Matrix& StoredColumn::Current() {
  if (!std::exchange(is_stale_, false)) return current_;
  Nodes versions;
  for (Panel& panel : panels_) {
    if (!panel.written.empty())
      panel.version = NextVersion(panel.version, std::exchange(panel.written, RowSet(row_bytes())));
    versions.push_back(NodeOf(panel.version));
  }
  return current_ = Settled(Bound(Side::kRows, std::move(versions), BindKind::kPanels));
}

void StoredColumn::AddProbes(std::vector<Matrix>& probes) {
  Current();
  for (Panel& panel : panels_) {
    if (!std::exchange(panel.is_probed, true)) probes.push_back(Slice(panel.version, {0, 1}));
  }
}

}  // namespace weir
