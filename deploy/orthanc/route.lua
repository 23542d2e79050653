-- Forwards each series to the modality named "cinebeat" once it has stopped growing.
-- cinebeat's own results may be forwarded too: it recognises them, and they start nothing.
function OnStableSeries(seriesId, tags, metadata)
  local request = { Resources = { seriesId }, Asynchronous = true }
  RestApiPost("/modalities/cinebeat/store", DumpJson(request, false))
end
