"""Risk models and the learners that fit them."""
