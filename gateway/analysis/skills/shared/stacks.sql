-- name: measures
-- What a profile with no timeline (collapsed stacks, pprof) is ranked by: its samples, or else its last measure, as
-- pprof does. One that measures bytes is a heap profile.
SELECT id, sample_type_type AS measure, sample_type_unit AS unit,
  sample_type_unit = 'count' AND sample_type_type GLOB 'sample*' AS is_samples
FROM __intrinsic_aggregate_profile
WHERE NOT EXISTS (SELECT 1 FROM __intrinsic_aggregate_profile WHERE sample_type_unit = 'bytes')
ORDER BY is_samples DESC, id DESC LIMIT 1

-- name: symbols (id)
-- The best name that the trace has for each sampled function. A frame's symbols run from the innermost inlined one out.
SELECT f.id,
  coalesce((SELECT coalesce(demangle(name), name) FROM stack_profile_symbol
        WHERE symbol_set_id = f.symbol_set_id AND name NOT IN ('', '[unknown]')),
           f.deobfuscated_name, demangle(f.name), nullif(nullif(f.name, ''), '[unknown]'),
           'unknown code in ' || nullif(nullif(m.name, ''), '[unknown]'), 'unknown code') AS name,
  (SELECT coalesce(demangle(name), name) FROM stack_profile_symbol WHERE symbol_set_id = f.symbol_set_id
   LIMIT 1 OFFSET 1) AS inlined_in
FROM stack_profile_frame f LEFT JOIN stack_profile_mapping m ON m.id = f.mapping

-- name: calls (id)
SELECT c.id, c.parent_id, name, inlined_in FROM stack_profile_callsite c CROSS JOIN $symbols s ON s.id = frame_id
