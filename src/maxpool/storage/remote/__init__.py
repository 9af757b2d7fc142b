"""Files behind URLs. `web` requests them from web servers, and `buckets` from the clouds."""
