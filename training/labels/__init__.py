"""From a site's logs and labels to training rows."""
