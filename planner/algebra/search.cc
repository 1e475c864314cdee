#include "planner/algebra/search.h"

#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "planner/tuning.h"

namespace weir {
namespace {

using TermKind = Term::Kind;
using TermList = absl::InlinedVector<const Term*, 8>;

// A product of factors, times some numbers.
struct FactorChain {
  explicit FactorChain(const Term* term) { Append(term); }

  void Append(const Term* term) {
    if (term->kind == TermKind::kProduct) {
      Append(term->left);
      Append(term->right);
    } else if (term->kind == TermKind::kScaled) {
      Append(term->left);
      scalings.push_back(term);
    } else {
      factors.push_back(term);
    }
  }
  const Term* end(bool is_first) const { return is_first ? factors.front() : factors.back(); }
  FactorChain Without(bool is_first) const {
    FactorChain rest = *this;
    rest.factors.erase(is_first ? rest.factors.begin() : rest.factors.end() - 1);
    return rest;
  }

  TermList factors;
  TermList scalings;
};

void AppendAddends(const Term* term, TermList& addends) {
  if (term->kind != TermKind::kSum) return addends.push_back(term);
  AppendAddends(term->left, addends);
  AppendAddends(term->right, addends);
}

TermList AddendsOf(const Term* term) {
  TermList addends;
  AppendAddends(term, addends);
  return addends;
}

const Term* Cheaper(const Term* a, const Term* b) { return b->cost < a->cost ? b : a; }

class FormSearch {
 public:
  explicit FormSearch(Terms& terms) : terms_(terms) {}

  const Term* Best(const Term* term) {
    if (term->kind == TermKind::kMainDiagonal) return Cheaper(term, BestDiagonal(term->left));
    return Cheaper(term, Ordered(FactorChain(term)));
  }

 private:
  // The cheapest form of each run of a chain's factors.
  class Runs {
   public:
    explicit Runs(size_t count) : count_(count), best_(count * count) {}
    const Term*& operator()(size_t first, size_t last) { return best_[first * count_ + last]; }

   private:
    size_t count_;
    std::vector<const Term*> best_;
  };

  const Term* WithScalings(const FactorChain& chain, const Term* term) {
    for (const Term* scaling : chain.scalings) term = terms_.Keep(ScaledAs(*scaling, term));
    return term;
  }

  const Term* Total(const TermList& addends) {
    const Term* total = addends[0];
    for (size_t i = 1; i < addends.size(); ++i) total = terms_.Keep(SumOf(total, addends[i]));
    return total;
  }

  const Term* Ordered(const FactorChain& chain) {
    return WithScalings(chain, BestRuns(chain.factors)(0, chain.factors.size() - 1));
  }

  // Of equal orders, the one from left to right.
  Runs BestRuns(const TermList& factors) {
    Runs best(factors.size());
    for (size_t last = 0; last < factors.size(); ++last) {
      best(last, last) =
          factors[last]->kind == TermKind::kSum ? BestSum(factors[last]) : factors[last];
      for (size_t first = last; first-- > 0;) {
        Term cheapest = ProductOf(best(first, last - 1), best(last, last));
        const auto offer = [&](const std::optional<Term>& other) {
          if (other.has_value() && other->cost < cheapest.cost) cheapest = *other;
        };
        for (size_t cut = last - 1; cut > first; --cut)
          offer(ProductOf(best(first, cut - 1), best(cut, last)));
        offer(MultipliedOut(factors[first], best(first + 1, last), /*is_sum_first=*/true));
        offer(MultipliedOut(factors[last], best(first, last - 1), /*is_sum_first=*/false));
        best(first, last) = terms_.Keep(cheapest);
      }
    }
    return best;
  }

  // (A + B) x as A x + B x.
  std::optional<Term> MultipliedOut(const Term* sum, const Term* other, bool is_sum_first) {
    if (sum->kind != TermKind::kSum || tries_left_ == 0) return std::nullopt;
    --tries_left_;
    const Term* const shared = terms_.Keep(Shared(other));
    TermList products = AddendsOf(sum);
    for (const Term*& product : products) {
      FactorChain chain(product);
      chain.factors.insert(is_sum_first ? chain.factors.end() : chain.factors.begin(), shared);
      product = Ordered(chain);
    }
    Term total = *Total(products);
    total.cost += other->cost;
    return total;
  }

  const Term* BestSum(const Term* sum) {
    if (const auto known = sums_.find(sum); known != sums_.end()) return known->second;
    std::vector<FactorChain> chains;
    TermList best;
    for (const Term* addend : AddendsOf(sum)) {
      chains.emplace_back(addend);
      best.push_back(Best(addend));
    }
    for (size_t i = 0; i < chains.size(); ++i) {
      if (best[i] != nullptr && !TakeOutFactor(chains, i, /*is_first=*/true, best))
        TakeOutFactor(chains, i, /*is_first=*/false, best);
    }
    best.erase(std::ranges::remove(best, nullptr).begin(), best.end());
    return sums_[sum] = Cheaper(sum, Total(best));
  }

  // A B + A C as A (B + C), if that is cheaper, for the addend `lead` and the later ones that share
  // that end with it. Their sum takes the first one's place in `best`, and the others' are cleared.
  bool TakeOutFactor(const std::vector<FactorChain>& chains, size_t lead, bool is_first,
                     TermList& best) {
    const Term* const common = chains[lead].end(is_first);
    std::vector<size_t> members;
    for (size_t i = lead; i < chains.size(); ++i) {
      if (best[i] != nullptr && chains[i].factors.size() > 1 &&
          AreSameLeaf(*common, *chains[i].end(is_first)))
        members.push_back(i);
    }
    if (members.size() < 2 || members[0] != lead || tries_left_ == 0) return false;
    --tries_left_;
    TermList apart;
    TermList rests;
    for (const size_t i : members) {
      apart.push_back(best[i]);
      rests.push_back(Ordered(chains[i].Without(is_first)));
    }
    const Term* const rest = BestSum(Total(rests));
    const Term factored = is_first ? ProductOf(common, rest) : ProductOf(rest, common);
    if (factored.cost >= Total(apart)->cost) return false;
    for (const size_t i : members) best[i] = nullptr;
    best[lead] = terms_.Keep(factored);
    return true;
  }

  const Term* BestDiagonal(const Term* square) {
    TermList diagonals = AddendsOf(square);
    for (const Term*& diagonal : diagonals) diagonal = DiagonalOfChain(FactorChain(diagonal));
    return Total(diagonals);
  }

  const Term* DiagonalOfChain(const FactorChain& chain) {
    const size_t last = chain.factors.size() - 1;
    if (last == 0 && chain.factors[0]->kind == TermKind::kSum)
      return WithScalings(chain, BestDiagonal(chain.factors[0]));
    for (const bool is_first : {true, false}) {
      if (last > 0 && chain.end(is_first)->structure == Structure::kDiagonal)
        return terms_.Keep(
            ProductOf(chain.end(is_first), DiagonalOfChain(chain.Without(is_first))));
    }
    Runs best = BestRuns(chain.factors);
    const Term* cheapest = terms_.Keep(MainDiagonalOf(best(0, last)));
    for (size_t cut = 1; cut <= last; ++cut)
      cheapest = Cheaper(cheapest, terms_.Keep(PairsOf(best(0, cut - 1), best(cut, last))));
    return WithScalings(chain, cheapest);
  }

  Terms& terms_;
  absl::flat_hash_map<const Term*, const Term*> sums_;
  int tries_left_ = kMostDistributions;
};

}  // namespace

const Term* CheapestForm(const Term* written, Terms& terms) {
  return FormSearch(terms).Best(written);
}

}  // namespace weir
