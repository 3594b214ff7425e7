from . import association as association
from . import genotype as genotype
from . import io as io
from . import prediction as prediction
from . import quality as quality
from . import records as records
from . import selection as selection
from . import simd as simd
from . import simulation as simulation
from . import stats as stats
from . import structure as structure

__version__: str
