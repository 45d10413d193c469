// Each entry of SimdKernels: its member, the function in cpu/model or cpu/tensor, and their type.
RW_KERNEL(quantize_row, QuantizeRow, void(const MatMulInput& input, int row))
RW_KERNEL(multiply_quantized, MultiplyQuantized,
          void(const Matrix& matrix, int band, const MatMulInput& input, BandSums& sums))
RW_KERNEL(round_row, RoundRow, void(const MatMulInput& input, int row))
RW_KERNEL(multiply_rounded, MultiplyRounded,
          void(const Matrix& matrix, int band, const MatMulInput& input, BandSums& sums))
RW_KERNEL(multiply_floats, MultiplyFloats,
          void(const Matrix& matrix, int band, const MatMulInput& input, BandSums& sums))
// Applies the bias, and then the gate or else the epilogue.
RW_KERNEL(finish_band, FinishBand,
          void(const BandSums& sums, int band, const Projection& projection, BandGate gate))
RW_KERNEL(map_row, MapAnyRow, void(const RowOp& op, int row))
RW_KERNEL(embed_row, EmbedRow, void(const Matrix& table, int id, bool add, float* out))
RW_KERNEL(rope_and_store, RopeAndStore,
          void(const Step& step, const StepSequence& sequence, int token, KvSlot slot,
               const Rope& rope, Rows q, Rows k, Rows v))
RW_KERNEL(attend, Attend, void(const AttentionTask& task, Rows q, Rows kept_q, Rows out))
// Finishes a task whose segments have all left their states.
RW_KERNEL(fold_segments, FoldSegments, void(const AttentionTask& task, Rows out))
RW_KERNEL(run_delta_rule, RunDeltaRule,
          void(const KvView& kv, const StepSequence& sequence, const DeltaRule& rule, int head))
RW_KERNEL(sample, Sample,
          SampleResult(const float* logits, int vocab_size, const SampleTask& task,
                       const SamplerScratch& scratch))
// One matrix of a tensor product's batch.
RW_KERNEL(multiply_block, MultiplyBlock,
          void(const tensor::MatrixProduct& block, Update update, ProductScratch& scratch))
RW_KERNEL(softmax, SoftmaxRun, void(const float* from, int64_t length, float* to))
