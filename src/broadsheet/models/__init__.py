"""A model only learns and scores. Ids, feed rules and files are the recommender's work."""
