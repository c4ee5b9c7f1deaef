// Any scatter, by sorting its targets.
#include "scatter.h"

namespace {

struct Run {
    unsigned first, end;
};

// The targets in order, with where each came from. A thread does one column of a run of equal
// targets. So that a long run does not hold up the rest, each aligned stretch of 32 rows within a
// run is summed beforehand, and so on for 32 such sums.
template <class Join>
struct SortedTargets {
    using Total = typename Join::Total;
    static constexpr int64_t stretch = 32;
    Arrays<typename Join::Element> arrays;
    Targets unsorted, sorted;
    Sort sort = {};
    Run *runs; // by bin, unless the bins outnumber the targets
    Total *sums;
    bool adds;
    int64_t scratch_bytes;

    explicit SortedTargets(const Scatter &scatter)
        : arrays(scatter), unsorted(arrays.targets), sorted(arrays.targets), adds(scatter.adds) {
        int64_t count = sorted.count;
        ScratchArrays scratch = {scatter.scratch};
        runs = scratch.take<Run>(std::min(sorted.bins, count));
        sums = scratch.take<Total>(count / (stretch - 1) * arrays.columns);
        for (Targets *targets : {&unsorted, &sorted}) {
            targets->is_wide = targets->bins > INT32_MAX;
            targets->data = scratch.take<int32_t>(count << targets->is_wide);
        }
        sort.from = {unsorted.data, sorted.is_wide ? ELEMENT_INT64 : ELEMENT_INT32, 1, count};
        sort.keys = sorted.data;
        sort.indices = scratch.take<int64_t>(count);
        sort.scratch = scratch.take<char>(sort_scratch_bytes(&sort));
        scratch_bytes = scratch.used;
    }

    cudaError_t launch(cudaStream_t stream) const { return write_runs(*this, stream); }

    __host__ __device__ bool has_runs() const { return sorted.bins <= sorted.count; }

    // The run that starts at an entry, or an empty one.
    __device__ Run run_from(int64_t first) const {
        int64_t bin = sorted.given(first), inside = first, outside = sorted.count;
        if (bin == sorted.bins || (first > 0 && sorted.given(first - 1) == bin))
            return {0, 0};
        // The probes start nearby, since most runs are short.
        for (int64_t step = 1; inside + 1 < outside; step = min(2 * step, outside)) {
            int64_t probe = min(inside + step, (inside + outside) / 2);
            (sorted.given(probe) == bin ? inside : outside) = probe;
        }
        return {unsigned(first), unsigned(outside)};
    }

    // Joins rows of the values, or else of the sums of a level.
    __device__ Total join(Total total, const Total *level, int64_t first, int64_t end,
                          int64_t column) const {
        if (level) {
            for (int64_t i = first; i < end; i++)
                total = Join()(total, level[i * arrays.columns + column]);
            return total;
        }
#pragma unroll 4
        for (int64_t i = first; i < end; i++)
            total = Join()(total, Join::load(arrays.value(sort.indices[i], column)));
        return total;
    }

    __device__ Total join_run(Total total, Run run, int64_t column) const {
        const Total *level = nullptr;
        for (int64_t first = run.first, end = run.end, rows = sorted.count; first < end;) {
            int64_t head = min(pieces_of(first, stretch) * stretch, end);
            int64_t tail = max(end / stretch * stretch, head);
            total = join(join(total, level, first, head, column), level, tail, end, column);
            level = level ? level + rows * arrays.columns : sums;
            first = head / stretch;
            end = tail / stretch;
            rows /= stretch;
        }
        return total;
    }
};

cudaError_t sort_targets(Targets given, Targets unsorted, const Sort &sort, cudaStream_t stream) {
    GRID_TRY(grid_each(given.count, stream, [=] __device__(int64_t i) {
        if (unsorted.is_wide)
            static_cast<int64_t *>(unsorted.data)[i] = given[i];
        else
            static_cast<int32_t *>(unsorted.data)[i] = int32_t(given[i]);
    }));
    return launch_sort(&sort, stream);
}

cudaError_t find_runs(Targets sorted, Run *runs, cudaStream_t stream) {
    GRID_TRY(cudaMemsetAsync(runs, 0, sorted.bins * sizeof *runs, stream));
    return grid_each(sorted.count, stream, [=] __device__(int64_t i) {
        int64_t bin = sorted.given(i);
        if (bin < sorted.bins && (i == 0 || sorted.given(i - 1) != bin))
            runs[bin].first = unsigned(i);
        if (bin < sorted.bins && (i + 1 == sorted.count || sorted.given(i + 1) != bin))
            runs[bin].end = unsigned(i + 1);
    });
}

template <class Join>
cudaError_t sum_stretches(SortedTargets<Join> job, cudaStream_t stream) {
    constexpr int64_t stretch = SortedTargets<Join>::stretch;
    int64_t columns = job.arrays.columns;
    typename Join::Total *below = nullptr, *level = job.sums;
    for (int64_t span = stretch; span <= job.sorted.count; span *= stretch) {
        int64_t count = job.sorted.count / span * columns;
        GRID_TRY(grid_each(count, stream, [=] __device__(int64_t index) {
            int64_t row = index / columns;
            if (job.sorted.given(row * span) == job.sorted.given((row + 1) * span - 1))
                level[index] = job.join(Join::nothing(), below, row * stretch, (row + 1) * stretch,
                                        index % columns);
        }));
        below = level;
        level += count;
    }
    return cudaSuccess;
}

template <class Join>
cudaError_t write_runs(SortedTargets<Join> job, cudaStream_t stream) {
    GRID_TRY(sort_targets(job.arrays.targets, job.unsorted, job.sort, stream));
    if (job.has_runs())
        GRID_TRY(find_runs(job.sorted, job.runs, stream));
    if (job.adds)
        GRID_TRY(sum_stretches(job, stream));
    int64_t columns = job.arrays.columns;
    int64_t owners = std::min(job.sorted.bins, job.sorted.count);
    return grid_each(owners * columns, stream, [=] __device__(int64_t index) {
        int64_t owner = index / columns, column = index % columns;
        Run run = job.has_runs() ? job.runs[owner] : job.run_from(owner);
        if (run.first == run.end)
            return;
        auto &cell = job.arrays.cell(job.has_runs() ? owner : job.sorted.given(owner), column);
        cell = job.adds ? Join::store(job.join_run(Join::load(cell), run, column))
                        : job.arrays.value(job.sort.indices[run.end - 1], column);
    });
}

} // namespace

const ScatterMethod scatter_by_sorting = method_of<SortedTargets>();
