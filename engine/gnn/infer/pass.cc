#include "engine/gnn/infer/pass.h"

#include <algorithm>
#include <numeric>

#include "engine/gnn/infer/transit.h"
#include "engine/gnn/io/stopwatch.h"

namespace orrery::gnn {
namespace {

// A run of the rows that a partition's edges can name.
struct Piece {
  int part = 0;
  int64_t first_source = 0;
  int64_t count = 0;
  float* rows = nullptr;
};

struct LoadedSlab : Slab {
  const Degree* degrees = nullptr;
  const uint32_t* edges = nullptr;
  const float* weights = nullptr;
  const LoopWeights* loop_weights = nullptr;
  Rows kept;
  Rows own;
};

Rows From(Rows rows, int64_t first) { return {rows.row(first), rows.width}; }

// In the order in which the slabs need them.
std::vector<Piece> ListPieces(const StoredGraph& graph, const Plan& plan) {
  if (plan.holds_all) return {{.count = plan.piece_rows}};
  std::vector<Piece> pieces;
  for (const Slab& slab : plan.slabs) {
    const Part& part = graph.layout.parts[slab.part];
    if (plan.piece_rows == 0 || (!slab.split && slab.first_slot != part.first_slot)) continue;
    for (int64_t first = 0; first < graph.SourceRows(part); first += plan.piece_rows) {
      pieces.push_back({slab.part, first, std::min(plan.piece_rows, graph.SourceRows(part) - first)});
    }
  }
  return pieces;
}

class PassRunner {
 public:
  PassRunner(const Pass& pass, const Plan& plan, const PassResources& resources)
      : pass_(pass),
        plan_(plan),
        resources_(resources),
        graph_(resources.graph),
        row_bytes_(RowBytes(pass.source_width)),
        piece_list_(ListPieces(graph_, plan)),
        unused_(resources.memory),
        slot_of_row_(reinterpret_cast<uint32_t*>(Carve(plan.slot_map_bytes))),
        pieces_(Carve(plan.pieces_bytes()), plan.piece_bytes, std::ssize(piece_list_),
                [this](int64_t index, char* buffer) { return LoadPiece(piece_list_[index], buffer); }),
        slabs_(Carve(2 * plan.slab_bytes), plan.slab_bytes, std::ssize(plan.slabs),
               [this](int64_t index, char* buffer) { return LoadSlab(plan_.slabs[index], buffer); }),
        batches_(Carve(2 * plan.batch_bytes), plan.batch_bytes),
        states_{reinterpret_cast<float*>(Carve(plan.state_bytes)), pass.state_width},
        edges_seen_(reinterpret_cast<uint32_t*>(states_.row(plan.state_rows))) {}

  absl::Status Run(const std::function<absl::Status(const Batch&)>& store) {
    for (size_t index = 0; index < plan_.slabs.size(); ++index) {
      ASSIGN_OR_RETURN(slab_, slabs_.Next());
      RETURN_IF_ERROR(slab_.split ? GatherInPieces() : UseWholePiece());
      for (int64_t first = 0; first < slab_.slots; first += plan_.batch_rows) {
        const Rows rows = {reinterpret_cast<float*>(batches_.buffer()), pass_.output_width};
        const Batch batch = {slab_.part,
                             slab_.first_slot + first,
                             std::min(plan_.batch_rows, slab_.slots - first),
                             rows,
                             {rows.row(plan_.batch_rows), pass_.output_kept_width}};
        RETURN_IF_ERROR(ForEachTile(batch.slots, [&](int64_t row, float* scratch) {
          Finish(first + row, From(batch.rows, row), From(batch.kept, row), scratch);
        }));
        RETURN_IF_ERROR(batches_.Submit([&store, batch] { return store(batch); }));
      }
    }
    return batches_.Wait();
  }

 private:
  char* Carve(Bytes size) { return std::exchange(unused_, unused_ + size); }

  bool NamesSlots(const Part& part) const { return part.reads_all || plan_.holds_all; }

  absl::StatusOr<Piece> LoadPiece(Piece piece, char* buffer) const {
    const Part& part = graph_.layout.parts[piece.part];
    const int64_t first = piece.first_source;
    const int64_t slots = NamesSlots(part) ? piece.count : std::clamp<int64_t>(part.slots() - first, 0, piece.count);
    const int64_t first_slot = (NamesSlots(part) ? 0 : part.first_slot) + first;
    const int64_t first_halo_row = part.first_halo_row + first + slots - part.slots();
    RETURN_IF_ERROR(resources_.input.Read(first_slot * row_bytes_, buffer, slots * row_bytes_));
    RETURN_IF_ERROR(resources_.input.Read(first_halo_row * row_bytes_, buffer + slots * row_bytes_,
                                          (piece.count - slots) * row_bytes_));
    piece.rows = reinterpret_cast<float*>(buffer);
    return piece;
  }

  // Makes edges that name a partition's own rows and its halo name their slots. Their order stays, and so do the sums.
  absl::Status RenameToSlots(const Slab& slab, std::span<uint32_t> edges) const {
    const Part& part = graph_.layout.parts[slab.part];
    if (part.reads_all) return absl::OkStatus();
    if (slab.first_slot == part.first_slot) {
      std::iota(slot_of_row_, slot_of_row_ + part.slots(), part.first_slot);
      RETURN_IF_ERROR(
          ReadExactly(graph_.halo.get(), (part.first_halo_row - graph_.layout.slots) * Bytes{sizeof(uint32_t)},
                      slot_of_row_ + part.slots(), part.halo_rows * Bytes{sizeof(uint32_t)}, "the graph's halo file"));
    }
    for (uint32_t& source : edges) source = slot_of_row_[source];
    return absl::OkStatus();
  }

  absl::Status LoadWeights(char* buffer, char* loop_buffer, LoadedSlab& slab) const {
    const Bytes begin = graph_.FirstEdge(slab.first_slot) * Bytes{sizeof(float)};
    const Bytes end = graph_.FirstEdge(slab.first_slot + slab.slots) * Bytes{sizeof(float)};
    ASSIGN_OR_RETURN(const char* weights, graph_.weights->ReadAround(begin, buffer, end - begin));
    constexpr Bytes kLoopBytes = sizeof(LoopWeights);
    ASSIGN_OR_RETURN(const char* loops, graph_.loop_weights->ReadAround(slab.first_slot * kLoopBytes, loop_buffer,
                                                                        slab.slots * kLoopBytes));
    slab.weights = reinterpret_cast<const float*>(weights);
    slab.loop_weights = reinterpret_cast<const LoopWeights*>(loops);
    if (pass_.layer != nullptr && pass_.layer->needs_each_loop_weight() &&
        !std::equal(slab.degrees, slab.degrees + slab.slots, slab.loop_weights, TellsEachWeight)) {
      return BadInput(
          "the model's attention takes each self-loop's weight, but a node has more than 3 self-loops that differ in "
          "weight, of which a graph keeps only the sum and the extremes; merge them and import the graph again");
    }
    return absl::OkStatus();
  }

  absl::StatusOr<LoadedSlab> LoadSlab(const Slab& slab, char* buffer) const {
    const SlabOffsets at(graph_, pass_, slab);
    LoadedSlab loaded = {slab};
    ASSIGN_OR_RETURN(const char* degrees, graph_.degrees.ReadAround(slab.first_slot * Bytes{sizeof(Degree)}, buffer,
                                                                    slab.slots * Bytes{sizeof(Degree)}));
    loaded.degrees = reinterpret_cast<const Degree*>(degrees);
    if (pass_.layer != nullptr) {
      const Bytes begin = graph_.FirstEdge(slab.first_slot) * Bytes{sizeof(uint32_t)};
      const Bytes end = graph_.FirstEdge(slab.first_slot + slab.slots) * Bytes{sizeof(uint32_t)};
      ASSIGN_OR_RETURN(char* const edges, graph_.edges.ReadAround(begin, buffer + at.edges, end - begin));
      const std::span sources(reinterpret_cast<uint32_t*>(edges), (end - begin) / sizeof(uint32_t));
      if (plan_.holds_all) RETURN_IF_ERROR(RenameToSlots(slab, sources));
      loaded.edges = sources.data();
    }
    if (pass_.reads_weights) RETURN_IF_ERROR(LoadWeights(buffer + at.weights, buffer + at.loop_weights, loaded));
    const Bytes kept_offset =
        plan_.InputRows(graph_.layout) * row_bytes_ + slab.first_slot * RowBytes(pass_.kept_width);
    RETURN_IF_ERROR(resources_.input.Read(kept_offset, buffer + at.kept, at.own - at.kept));
    RETURN_IF_ERROR(resources_.input.Read(slab.first_slot * row_bytes_, buffer + at.own, at.end - at.own));
    loaded.kept = {reinterpret_cast<float*>(buffer + at.kept), pass_.kept_width};
    loaded.own = {reinterpret_cast<float*>(buffer + at.own), pass_.source_width};
    return loaded;
  }

  template <typename Work>
  absl::Status ForEachTile(int64_t rows, Work work) {
    const Stopwatch stopwatch;
    absl::Status status = resources_.crew.Run(rows / kTileRows, [&](int64_t tile, int member) {
      work(tile * kTileRows, resources_.scratch[member].data());
      return absl::OkStatus();
    });
    resources_.computing_seconds += stopwatch.seconds();
    return status;
  }

  absl::Status UseWholePiece() {
    if (pass_.layer == nullptr) return absl::OkStatus();
    const Part& part = graph_.layout.parts[slab_.part];
    if (slab_.first_slot == (plan_.holds_all ? 0 : part.first_slot)) {
      ASSIGN_OR_RETURN(piece_, pieces_.Next());
    }
    slab_.own = From({piece_.rows, pass_.source_width}, slab_.first_slot - (NamesSlots(part) ? 0 : part.first_slot));
    return absl::OkStatus();
  }

  absl::Status GatherInPieces() {
    std::fill_n(edges_seen_, slab_.slots, 0);
    do {
      ASSIGN_OR_RETURN(piece_, pieces_.Next());
      RETURN_IF_ERROR(
          ForEachTile(slab_.slots, [&](int64_t row, float*) { Gather(row, FrameAt(row), From(states_, row)); }));
    } while (piece_.first_source + piece_.count < graph_.SourceRows(graph_.layout.parts[slab_.part]));
    return absl::OkStatus();
  }

  // How many of the slab's edges come before those of the tile at this row.
  int64_t EdgesBefore(int64_t row) const {
    return graph_.FirstEdge(slab_.first_slot + row) - graph_.FirstEdge(slab_.first_slot);
  }

  Frame FrameAt(int64_t row) const {
    Tile tile = {.degrees = slab_.degrees + row};
    if (pass_.reads_weights) tile = {tile.degrees, slab_.weights + EdgesBefore(row), slab_.loop_weights + row};
    return {.tile = tile, .own = From(slab_.own, row), .kept = From(slab_.kept, row), .moments = resources_.moments};
  }

  // Folds the current piece into the state of the tile at this row of the slab.
  void Gather(int64_t row, const Frame& frame, Rows state) const {
    if (piece_.first_source == 0) pass_.Begin(frame, state);
    Neighbours neighbours = {.rows = piece_.rows,
                             .first_source = piece_.first_source,
                             .stride = StrideOf(pass_.source_width),
                             .edges = slab_.edges,
                             .weights = slab_.weights};
    const uint32_t* list = slab_.edges + EdgesBefore(row);
    for (int node = 0; node < kTileRows; ++node) {
      const uint32_t* end = list + frame.tile.degrees[node].neighbours;
      if (slab_.split) {
        const uint32_t* first = list + edges_seen_[row + node];
        const uint32_t* last =
            std::find_if(first, end, [&](uint32_t source) { return source >= piece_.first_source + piece_.count; });
        neighbours.sources[node] = {first, last};
        edges_seen_[row + node] = last - list;
      } else {
        neighbours.sources[node] = {list, end};
      }
      list = end;
    }
    pass_.Gather(frame, neighbours, state);
  }

  // The tile stays in the cache from its neighbours' rows to the next layer's messages.
  void Finish(int64_t row, Rows output, Rows output_kept, float* scratch) const {
    Frame frame = FrameAt(row);
    frame.output = output;
    frame.output_kept = output_kept;
    frame.scratch = scratch;
    const Rows state = slab_.split ? From(states_, row) : pass_.state.In(frame);
    if (pass_.layer != nullptr && !slab_.split) Gather(row, frame, state);
    pass_.Finish(frame, state);
  }

  const Pass& pass_;
  const Plan& plan_;
  const PassResources& resources_;
  const StoredGraph& graph_;
  const Bytes row_bytes_;
  const std::vector<Piece> piece_list_;
  char* unused_;
  uint32_t* const slot_of_row_;  // Belongs to the thread that loads slabs.
  ReadAhead<Piece> pieces_;
  ReadAhead<LoadedSlab> slabs_;
  WriteBehind batches_;
  const Rows states_;
  uint32_t* const edges_seen_;
  LoadedSlab slab_;
  Piece piece_;
};

}  // namespace

absl::Status RunPass(const Pass& pass, const Plan& plan, const PassResources& resources,
                     const std::function<absl::Status(const Batch&)>& store) {
  return PassRunner(pass, plan, resources).Run(store);
}

}  // namespace orrery::gnn
