"""Tables, figures and folders made from results."""
