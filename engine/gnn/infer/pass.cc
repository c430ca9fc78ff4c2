#include "engine/gnn/infer/pass.h"

#include <algorithm>
#include <limits>

#include "engine/gnn/infer/topology.h"
#include "engine/gnn/infer/transit.h"
#include "engine/gnn/io/stopwatch.h"

namespace orrery::gnn {
namespace {

// A streaming pass picks a tile's edges into the current piece out of their lists, up to this many at a time. Side by
// side, they let a kernel ask for rows ahead of their use.
constexpr size_t kPickedEdges = 4096;
constexpr uint32_t kNoSource = std::numeric_limits<uint32_t>::max();

// A run of a round's sources.
struct Piece {
  std::optional<int> part;
  int64_t first_source = 0;
  int64_t count = 0;
  char* rows = nullptr;
};

struct LoadedSlab : Slab {
  bool only_targets = false;
  Topology topology;
  char* kept = nullptr;
  char* own = nullptr;
};

// A pass computes in float32. Tiles that are stored in 16 bits go through the end of a thread's scratch.
struct Staging {
  explicit Staging(const PassShape& shape) : end(int64_t{kTileRows} * shape.pass.scratch_width) {
    const auto take = [this](int width, Precision precision) {
      return std::exchange(end, end + (precision == Precision::kFloat32 ? 0 : int64_t{kTileRows} * StrideOf(width)));
    };
    own = take(shape.pass.source_width, shape.input);
    kept = take(shape.pass.kept_width, shape.input);
    output = take(shape.pass.output_width, shape.output);
    output_kept = take(shape.pass.output_kept_width, shape.output);
  }

  int64_t own = 0;
  int64_t kept = 0;
  int64_t output = 0;
  int64_t output_kept = 0;
  int64_t end = 0;
};

Rows From(Rows rows, int64_t first) { return {rows.row(first), rows.width}; }

// In the order of their use.
std::vector<Piece> ListPieces(const Layout& layout, const Plan& plan) {
  std::vector<Piece> pieces;
  for (const Round& round : plan.rounds) {
    const int64_t sources = plan.method == Method::kNone ? 0 : round.SourceRows(layout);
    for (int64_t first = 0; first < sources; first += plan.piece_rows) {
      pieces.push_back({round.part, first, std::min(plan.piece_rows, sources - first)});
    }
  }
  return pieces;
}

std::vector<LoadedSlab> ListSlabs(const Pass& pass, const Plan& plan) {
  std::vector<LoadedSlab> slabs;
  for (const Round& round : plan.rounds) {
    if (plan.streams && pass.targets.width > 0) {
      for (const Slab& slab : round.slabs) slabs.push_back({slab, true});
    }
    for (const Slab& slab : round.slabs) slabs.push_back({slab});
  }
  return slabs;
}

class PassRunner {
 public:
  PassRunner(const PassShape& shape, const Plan& plan, const PassResources& resources)
      : shape_(shape),
        pass_(shape.pass),
        plan_(plan),
        resources_(resources),
        graph_(resources.graph),
        staging_(shape),
        halo_offsets_(graph_.layout.HaloOffsets(resources.input_format)),
        piece_list_(ListPieces(graph_.layout, plan)),
        slab_list_(ListSlabs(pass_, plan)),
        unused_(resources.memory),
        round_buffer_(Carve(plan.round_bytes)),
        loader_(graph_, pass_, plan, Carve(plan.slot_map_bytes)),
        pieces_(Carve(plan.pieces_bytes()), plan.piece_bytes, std::ssize(piece_list_),
                [this](int64_t index, char* buffer) { return LoadPiece(piece_list_[index], buffer); }),
        slabs_(Carve(2 * plan.slab_bytes), plan.slab_bytes, std::ssize(slab_list_),
               [this](int64_t index, char* buffer) { return LoadSlab(slab_list_[index], buffer); }),
        batches_(Carve(2 * plan.batch_bytes), plan.batch_bytes) {}

  absl::Status Run(const std::function<absl::Status(const Batch&)>& store) {
    for (const Round& round : plan_.rounds) {
      if (plan_.streams) {
        RETURN_IF_ERROR(BeginRound(round));
        RETURN_IF_ERROR(StreamSources(round));
      } else if (pass_.layer != nullptr) {
        ASSIGN_OR_RETURN(piece_, pieces_.Next());
      }
      for (size_t index = 0; index < round.slabs.size(); ++index) {
        ASSIGN_OR_RETURN(slab_, slabs_.Next());
        if (!plan_.streams) topology_ = slab_.topology;
        if (!plan_.streams && pass_.layer != nullptr) {
          slab_.own = piece_.rows + (slab_.first_slot - FirstSlotOf(round.part)) * shape_.source_row();
        }
        RETURN_IF_ERROR(FinishSlab(store));
      }
    }
    return batches_.Wait();
  }

 private:
  char* Carve(Bytes size) { return std::exchange(unused_, unused_ + size); }

  int64_t FirstSlotOf(std::optional<int> part) const { return part ? graph_.layout.parts[*part].first_slot : 0; }

  absl::StatusOr<Piece> LoadPiece(Piece piece, char* buffer) const {
    const Bytes row = shape_.source_row();
    const int64_t first = piece.first_source;
    const int64_t own_rows = piece.part ? graph_.layout.parts[*piece.part].slots() : graph_.layout.slots;
    const int64_t own = std::clamp<int64_t>(own_rows - first, 0, piece.count);
    RETURN_IF_ERROR(resources_.input.Read((FirstSlotOf(piece.part) + first) * row, buffer, own * row));
    if (own < piece.count) {
      const Bytes offset = halo_offsets_[*piece.part] + (first + own - own_rows) * row;
      RETURN_IF_ERROR(resources_.input.Read(offset, buffer + own * row, (piece.count - own) * row));
    }
    piece.rows = buffer;
    return piece;
  }

  absl::StatusOr<LoadedSlab> LoadSlab(LoadedSlab slab, char* buffer) {
    const SlabOffsets at(graph_, shape_, plan_.streams, slab.first_slot, slab.slots);
    slab.kept = buffer;
    slab.own = buffer + at.own;
    if (!slab.only_targets || pass_.targets.area == Place::Area::kKept) {
      const Bytes offset = halo_offsets_.back() + slab.first_slot * shape_.kept_row();
      RETURN_IF_ERROR(resources_.input.Read(offset, slab.kept, at.own));
    }
    if (!slab.only_targets || pass_.targets.area == Place::Area::kOwn) {
      RETURN_IF_ERROR(resources_.input.Read(slab.first_slot * shape_.source_row(), slab.own, at.topology - at.own));
    }
    if (plan_.streams) return slab;
    const Slab run = slab;
    ASSIGN_OR_RETURN(slab.topology, loader_.Load({&run, 1}, buffer + at.topology));
    return slab;
  }

  // Calls work(slot, scratch) for the first slot of each tile.
  template <typename Work>
  absl::Status ForEachTile(int64_t first_slot, int64_t slots, Work work) {
    const Stopwatch stopwatch;
    absl::Status status = resources_.crew.Run(slots / kTileRows, [&](int64_t tile, int member) {
      return work(first_slot + tile * kTileRows, resources_.scratch[member].data());
    });
    resources_.computing_seconds += stopwatch.seconds();
    return status;
  }

  // Where a tile's nodes and edges are in the topology, and in a round's other arrays.
  int64_t RowOf(int64_t slot) const { return slot - topology_.first_slot; }
  int64_t EdgesBefore(int64_t slot) const { return graph_.EdgesOf(topology_.first_slot, RowOf(slot)); }

  // A tile of the current slab.
  Rows InputTile(char* stored, int width, int64_t slot, float* staging) const {
    stored += (slot - slab_.first_slot) * RowBytes(width, shape_.input);
    if (shape_.input == Precision::kFloat32) return {reinterpret_cast<float*>(stored), width};
    Widen(shape_.input, stored, Rows{staging, width}.values());
    return {staging, width};
  }

  Frame FrameAt(int64_t slot, float* scratch) const {
    Tile tile = {.degrees = topology_.degrees + RowOf(slot)};
    if (pass_.reads_weights)
      tile = {tile.degrees, topology_.weights + EdgesBefore(slot), topology_.loop_weights + RowOf(slot)};
    return {.tile = tile,
            .own = InputTile(slab_.own, pass_.source_width, slot, scratch + staging_.own),
            .kept = InputTile(slab_.kept, pass_.kept_width, slot, scratch + staging_.kept),
            .scratch = scratch,
            .moments = resources_.moments};
  }

  Neighbours InPiece(const uint32_t* edges, const float* weights) const {
    return {.rows = piece_.rows,
            .first_source = piece_.first_source,
            .stride = StrideOf(pass_.source_width),
            .edges = edges,
            .weights = weights,
            .precision = shape_.input};
  }

  absl::Status BeginRound(const Round& round) {
    ASSIGN_OR_RETURN(topology_, loader_.Load(round.slabs, round_buffer_));
    const RoundOffsets at(graph_, pass_, round.first_slot, round.slots);
    states_ = {reinterpret_cast<float*>(round_buffer_ + at.states), pass_.state_width};
    targets_ = {reinterpret_cast<float*>(round_buffer_ + at.targets), pass_.targets.width};
    cursors_ = reinterpret_cast<EdgeCursor*>(round_buffer_ + at.cursors);
    for (size_t index = 0; targets_.width > 0 && index < round.slabs.size(); ++index) {
      ASSIGN_OR_RETURN(slab_, slabs_.Next());
      RETURN_IF_ERROR(ForEachTile(slab_.first_slot, slab_.slots, [&](int64_t slot, float* scratch) {
        CopyRows(pass_.targets.In(FrameAt(slot, scratch)), From(targets_, RowOf(slot)));
        return absl::OkStatus();
      }));
    }
    return absl::OkStatus();
  }

  absl::Status StreamSources(const Round& round) {
    do {
      ASSIGN_OR_RETURN(piece_, pieces_.Next());
      RETURN_IF_ERROR(ForEachTile(round.first_slot, round.slots, [&](int64_t slot, float*) {
        GatherFromPiece(slot);
        return absl::OkStatus();
      }));
    } while (piece_.first_source + piece_.count < round.SourceRows(graph_.layout));
    return absl::OkStatus();
  }

  void GatherFromPiece(int64_t slot) const {
    const int64_t row = RowOf(slot);
    if (piece_.first_source == 0) pass_.layer->Clear(From(states_, row));
    thread_local std::array<uint32_t, kPickedEdges + kPrefetchEdges> sources;
    thread_local std::array<float, kPickedEdges> weights;
    const bool weighted = pass_.layer->edges().weighted;
    Neighbours picked = InPiece(sources.data(), weights.data());
    size_t count = 0;
    const auto fold = [&] {
      pass_.Gather(picked, From(targets_, row), From(states_, row));
      picked.sources = {};
      count = 0;
    };
    const auto end = static_cast<uint32_t>(piece_.first_source + piece_.count);
    int64_t first_edge = EdgesBefore(slot);
    for (int node = 0; node < kTileRows; ++node) {
      const uint32_t degree = topology_.degrees[row + node].neighbours;
      const uint32_t* const list = topology_.edges + first_edge;
      const auto cursor_at = [&](uint32_t seen) { return EdgeCursor{seen < degree ? list[seen] : kNoSource, seen}; };
      EdgeCursor cursor = piece_.first_source == 0 ? cursor_at(0) : cursors_[row + node];
      while (cursor.next_source < end) {
        if (count == kPickedEdges) fold();
        const size_t begin = count;
        for (; cursor.next_source < end && count < kPickedEdges; ++count, cursor = cursor_at(cursor.seen + 1)) {
          sources[count] = cursor.next_source;
          if (weighted) weights[count] = topology_.weights[first_edge + cursor.seen];
        }
        picked.sources[node] = std::span(sources).subspan(begin, count - begin);
      }
      cursors_[row + node] = cursor;
      first_edge += degree;
    }
    if (count > 0) fold();
  }

  void GatherAll(int64_t slot, const Frame& frame, Rows state) const {
    Neighbours neighbours = InPiece(topology_.edges, topology_.weights);
    const uint32_t* list = topology_.edges + EdgesBefore(slot);
    for (int node = 0; node < kTileRows; ++node) {
      neighbours.sources[node] = {list, frame.tile.degrees[node].neighbours};
      list += frame.tile.degrees[node].neighbours;
    }
    pass_.layer->Clear(state);
    pass_.Gather(neighbours, pass_.targets.In(frame), state);
  }

  absl::Status FinishSlab(const std::function<absl::Status(const Batch&)>& store) {
    for (int64_t first = 0; first < slab_.slots; first += plan_.batch_rows) {
      const Batch batch = {slab_.part, slab_.first_slot + first, std::min(plan_.batch_rows, slab_.slots - first),
                           batches_.buffer(), batches_.buffer() + plan_.batch_rows * shape_.output_row()};
      RETURN_IF_ERROR(ForEachTile(batch.first_slot, batch.slots, [&](int64_t slot, float* scratch) {
        const int64_t row = slot - batch.first_slot;
        return FinishTile(slot, batch.rows + row * shape_.output_row(), batch.kept + row * shape_.output_kept_row(),
                          scratch);
      }));
      RETURN_IF_ERROR(batches_.Submit([&store, batch] { return store(batch); }));
    }
    return absl::OkStatus();
  }

  // The tile stays in the cache from its neighbours' rows to the next layer's messages.
  absl::Status FinishTile(int64_t slot, char* output, char* output_kept, float* scratch) const {
    const bool narrows = shape_.output != Precision::kFloat32;
    Frame frame = FrameAt(slot, scratch);
    frame.output = {narrows ? scratch + staging_.output : reinterpret_cast<float*>(output), pass_.output_width};
    frame.output_kept = {narrows ? scratch + staging_.output_kept : reinterpret_cast<float*>(output_kept),
                         pass_.output_kept_width};
    const Rows state = plan_.streams ? From(states_, RowOf(slot)) : pass_.state.In(frame);
    if (pass_.layer != nullptr && !plan_.streams) GatherAll(slot, frame, state);
    pass_.Finish(frame, state);
    if (!narrows) return absl::OkStatus();
    if (shape_.output == Precision::kFloat16 &&
        std::ranges::any_of(pass_.outputs, [&](const Place& place) { return OverflowsFloat16(place.In(frame)); })) {
      return BadInput("a layer gives values beyond fp16's largest, 65504; use `precision` bf16, or leave it out");
    }
    Narrow(shape_.output, frame.output.values(), output);
    Narrow(shape_.output, frame.output_kept.values(), output_kept);
    return absl::OkStatus();
  }

  const PassShape& shape_;
  const Pass& pass_;
  const Plan& plan_;
  const PassResources& resources_;
  const StoredGraph& graph_;
  const Staging staging_;
  const std::vector<Bytes> halo_offsets_;
  const std::vector<Piece> piece_list_;
  const std::vector<LoadedSlab> slab_list_;
  char* unused_;
  char* const round_buffer_;
  TopologyLoader loader_;  // Unless the pass streams, it belongs to the thread that loads slabs.
  ReadAhead<Piece> pieces_;
  ReadAhead<LoadedSlab> slabs_;
  WriteBehind batches_;
  Piece piece_;
  LoadedSlab slab_;
  Topology topology_;  // Of the round if the pass streams, as the rest is, and otherwise of the slab.
  Rows states_;
  Rows targets_;
  EdgeCursor* cursors_ = nullptr;
};

}  // namespace

int64_t ScratchFloats(const PassShape& shape) { return Staging(shape).end; }

absl::Status RunPass(const PassShape& shape, const Plan& plan, const PassResources& resources,
                     const std::function<absl::Status(const Batch&)>& store) {
  return PassRunner(shape, plan, resources).Run(store);
}

}  // namespace orrery::gnn
