"""One run's summary, figures and page."""
