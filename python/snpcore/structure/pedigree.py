"""First-degree relatives according to the father and mother columns of a sample file."""

import numpy as np

from snpcore.data.study import Study
from snpcore.structure.kinship import KinshipPairs
from snpcore.utils.arrays import IndexArray

PEDIGREE_KINSHIP = 0.25
#: A child is paired with this many of its siblings, which keeps a huge sibship's pairs linear.
_MAX_SIBLINGS = 32
_UNKNOWN_PARENTS = frozenset({"0", "-9", "NA", ".", ""})


def add_pedigree_pairs(pairs: KinshipPairs, study: Study) -> KinshipPairs:
    """Append the pedigree's pairs that `pairs` lacks, with no SNPs and their expected kinship."""
    edges = np.unique(np.sort(_list_pedigree_edges(study), axis=1), axis=0)
    keys, known_keys = (
        np.sort(x, axis=1) @ [study.n_samples, 1] for x in (edges, pairs.counts[:, :2])
    )
    counts = np.pad(edges[~np.isin(keys, known_keys)], [(0, 0), (0, 3)])
    kinship = np.append(pairs.kinship, np.full(len(counts), PEDIGREE_KINSHIP))
    return KinshipPairs(np.concatenate([pairs.counts, counts]), kinship)


def _list_pedigree_edges(study: Study) -> IndexArray:
    """Return pairs of sample indices that connect each child to its parents and full siblings."""
    metadata, edges = study.sample_metadata, []
    if metadata.parents is not None:
        columns = metadata.fid, metadata.iid, metadata.parents
        fids, iids, parent_cells = (x[study.sample_indices].tolist() for x in columns)
        children = [i for i, cell in enumerate(parent_cells) if cell != "0\t0"]
        indices = {key: i for i, key in enumerate(zip(fids, iids, strict=True))} if children else {}
        sibships: dict[tuple[str, ...], list[int]] = {}
        for child in children:
            parents = [x for x in parent_cells[child].split("\t") if x not in _UNKNOWN_PARENTS]
            relatives = [indices.get((fids[child], parent), child) for parent in parents]
            if len(set(parents)) == 2:
                siblings = sibships.setdefault((fids[child], *parents), [])
                relatives += siblings[:_MAX_SIBLINGS]
                siblings.append(child)
            edges += [(relative, child) for relative in relatives if relative != child]
    return np.array(edges, np.uint32).reshape(-1, 2)
